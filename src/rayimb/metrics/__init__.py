"""Metrics, decision thresholds and curves."""
