"""Active learning: selects the names, words and parses that are most worth asking about."""
