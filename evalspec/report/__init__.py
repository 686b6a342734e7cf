"""Everything that is computed from a run folder: the summary, exports and the HTML report."""
