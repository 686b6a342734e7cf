from forks import forked  # noqa: F401
