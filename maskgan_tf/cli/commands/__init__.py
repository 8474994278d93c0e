"""A module for each command, with `define(flags)` and `run(flags)`. Its docstring opens its `--help`."""
