"""Choosing a model by measurement, and storing it."""
