"""Documents and their corrections."""
