"""Fidelity, utility and copy rate of synthetic rows."""
