"""Encoders that are fitted on training rows."""
