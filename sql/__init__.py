"""The tables, views and macros of a recduck database, one concept a file."""
