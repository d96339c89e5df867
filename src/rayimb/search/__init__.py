"""Parameter sampling, pruning and trial selection. This package does not import Ray."""
