"""Grading rules: pure functions on text, each linear in the length of the answer."""
