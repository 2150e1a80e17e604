"""The index of rows that are spread over workers."""
