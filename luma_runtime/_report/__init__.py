"""What a trace says, worked out and laid out as text."""
