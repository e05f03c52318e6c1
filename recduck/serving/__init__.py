"""Serve from a file without holding it: the live handle, and HTTP routes over it."""
