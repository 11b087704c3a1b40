"""Runs parse, variants, match and link over files of any size. See docs/scale.md."""
