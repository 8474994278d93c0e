"""`make results`: measures the figures of the manual. `docs/results.md` says how to run it."""
