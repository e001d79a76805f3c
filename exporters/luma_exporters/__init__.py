"""The built-in exporters. They use only the public API, and are found by entry point."""
