"""Filtering of synthetic candidates by a screening ensemble."""
