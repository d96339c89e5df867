"""Column type inference and value parsing."""
