"""Matching imported tables to the knowledge base, and reviewing the uncertain rows."""
