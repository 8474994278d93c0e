"""Writing new text. `writer` keeps the samples that are whole and new, with `including` for words that must appear."""
