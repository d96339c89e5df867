"""The Python API. The top-level package exports it."""
