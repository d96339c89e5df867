"""Logging of stored runs to an MLflow tracking server."""
