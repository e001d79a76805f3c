"""Reading a trace: what it says, as text and as a page."""
