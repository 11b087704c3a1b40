"""Finding and linking mentions with the model in use."""
