"""How stored models are doing, and what they do about it."""
