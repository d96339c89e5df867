"""Methods that handle class imbalance."""
