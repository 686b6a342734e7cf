"""`evalspec init`: guesses a spec from a data file. `draft` is the way in."""
