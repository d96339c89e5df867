"""Summaries and progress estimates computed from a stored run."""
