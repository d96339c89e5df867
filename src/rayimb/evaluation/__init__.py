"""Evaluation of one classifier on one resampled fold."""
