"""Page sections that the report and the dashboard share. Every builder returns a list of blocks."""
