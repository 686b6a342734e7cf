"""The Eval skeleton, and one file per template."""
