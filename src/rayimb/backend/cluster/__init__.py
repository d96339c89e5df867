"""Start-up of a local Ray cluster, and connection to an existing one."""
