"""`evalspec import`: converts an openai/evals registry into specs. `conversion` is the way in."""
