"""Sentence models, which turn texts into vectors. Running one needs the extra `embed`."""
