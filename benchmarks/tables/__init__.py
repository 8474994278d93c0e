"""The tables of `docs/results.md`. Each is a function that `harness.table` registers."""
