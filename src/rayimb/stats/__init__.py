"""Confidence intervals, significance tests and the recommendation."""
