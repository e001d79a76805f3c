"""The bus, and what can be worked out from the events that cross it."""
