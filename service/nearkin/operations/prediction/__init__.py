"""Predictions and distances for rows that a caller sends."""
