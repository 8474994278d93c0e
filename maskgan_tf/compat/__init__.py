"""The TF1 original's flags, checkpoints and data files."""
