"""Writes specs: from an openai/evals registry, and from a look at a data file."""
