"""Validation: splitting rows into training and test rows, and predicting the test rows."""
