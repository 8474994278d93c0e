"""What a model is, and its families."""
