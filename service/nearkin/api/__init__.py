"""Thin routes over the operations."""
