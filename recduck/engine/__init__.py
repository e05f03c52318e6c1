"""Sparse arrays, the kernel and the snapshot. This package knows no model and no DuckDB, and alone imports numba."""
