"""Checking a value against a schema, with an event for each rule."""
