"""Models: resolving the fields of a request, fitting, and storing a model under a name."""
