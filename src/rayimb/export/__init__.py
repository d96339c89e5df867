"""The exported model, which loads without pickle, Ray or torch."""
