"""From the neighbors of a query to its prediction: votes first, then a decision."""
