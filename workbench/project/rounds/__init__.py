"""Retraining the tagger and linker, and choosing the model that serves."""
