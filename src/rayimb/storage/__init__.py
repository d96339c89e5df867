"""The run directory. Only the driver writes it; any process may read it at any time."""
