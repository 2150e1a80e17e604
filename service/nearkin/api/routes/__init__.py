"""The routes. Each calls one operation."""
