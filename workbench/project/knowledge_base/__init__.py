"""The master list: imports, merges, retirements and search."""
