"""The gan stage of a run that is trained towards a user's reward function."""
