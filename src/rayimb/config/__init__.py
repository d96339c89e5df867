"""Settings, limits, traits and search domains. No module here imports a numerical library."""
