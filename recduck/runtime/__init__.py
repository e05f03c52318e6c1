"""The DuckDB session, its sandbox and limits, temporary paths and SQL quoting."""
