"""The `luma-runtime` command."""
