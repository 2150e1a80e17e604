"""Deleting rows, and erasing all that was learned or recorded from them."""
