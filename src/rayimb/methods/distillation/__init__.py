"""Distillation: generated rows of every class, labeled by the teacher."""
