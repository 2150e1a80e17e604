"""One module for each route: checks a request and runs the stages in order."""
