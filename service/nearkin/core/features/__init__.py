"""Encoders that turn rows into points, and the distance metric. Both are fitted to a table."""
