"""Splitting the events, and measuring models on what was held out."""
