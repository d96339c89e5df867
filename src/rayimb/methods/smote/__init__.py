"""Random oversampling and the SMOTE family."""
