"""The runtime, and the recorders that feed it."""
