"""Classifier specifications."""
