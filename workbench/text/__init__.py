"""Tokens, match keys, spans and their scores, sentences, and batched sequence decoding."""
