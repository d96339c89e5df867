"""Readers and writers for table files and other data sources."""
