"""The teacher: a bagged, stacked ensemble with a decision that is tuned for the objective."""
