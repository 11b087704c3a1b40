"""Alias curation: variants, ranked proposals, decisions and export checks."""
