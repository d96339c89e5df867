"""A read-only web view of run directories, served on loopback."""
