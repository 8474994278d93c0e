"""The family that starts from a left-to-right language model, such as GPT-2."""
