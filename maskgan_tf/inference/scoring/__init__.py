"""From hidden words to log-probabilities. `clozes.py` is the one path, and `scorer.py` calls it from Python."""
