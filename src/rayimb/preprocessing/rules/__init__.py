"""Rules between the columns of a table: their discovery, and their enforcement in synthetic rows."""
