"""Parse raw columns as ids, numbers, timestamps and attributes."""
