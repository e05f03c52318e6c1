"""Load events, items and traits from files and in-memory tables."""
