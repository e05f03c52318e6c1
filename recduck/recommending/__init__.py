"""Serve requests: Query -> History -> query vector -> top-k -> rerank -> rows. Start reading at lists.py."""
