"""Predictions from neighbors: votes give probabilities, and a decision rule picks the class."""
