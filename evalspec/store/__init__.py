"""The run folder: append-only logs of answers and grades, and the runs that read them."""
