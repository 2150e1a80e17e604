"""Reading requests and writing replies."""
