"""The work behind each route: checking the request and running the stages in order."""
