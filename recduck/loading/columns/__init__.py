"""Match the columns of a table to roles."""
