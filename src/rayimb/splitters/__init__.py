"""Splitters: the train and test indices of each fold."""
