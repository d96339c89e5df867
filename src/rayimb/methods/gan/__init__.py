"""CTGAN and CGAN."""
