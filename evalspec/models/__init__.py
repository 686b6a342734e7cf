"""Asks models. Providers differ only in transport; requests, replies and the retry policy are shared."""
