"""The experiment: `plan` validates and fixes it without Ray, and `runner` executes it."""
