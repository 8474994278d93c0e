"""Text and tokens: vocabularies, tokenizers, spelling and blanks."""
