"""Keeping secrets out of events, and making any value plain JSON."""
