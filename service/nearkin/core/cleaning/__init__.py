"""Finding a table's duplicates and outliers, and filling its gaps."""
