"""What providers put on the wire, and what it costs. Nothing here does I/O."""
