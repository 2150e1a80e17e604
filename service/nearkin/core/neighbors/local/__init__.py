"""The indexes of rows in this process, and their searches."""
