"""Open files and Python objects as tables of raw values."""
