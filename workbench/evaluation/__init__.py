"""Evaluation: simulated users, learning curves, and scores for tagged and linked documents."""
