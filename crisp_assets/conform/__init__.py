"""Conform: the difference between what the statements say and what is stored, and the load that accepts it."""
