"""Kinds, imported names, and the labels, rules and dictionaries that parse them."""
