"""Duplicates in a project: logged answers, stable group ids and the master list."""
