"""The database file: opening it, its schema, and every write to the ratings."""
