"""Discovers the strings that documents, lists of names and query logs use for entries.

`DocumentScanner` and `RowScanner` each turn a chunk of data into `Evidence`. Evidence merges, so
the chunks can be scanned in any process. `rank_aliases` turns the total into scored aliases.
"""
