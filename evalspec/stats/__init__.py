"""Statistics as pure functions of scores. docs/statistics.md explains each method."""
