"""Variants of texts that keep their meaning and their label.

`protection` says which words may change. `candidates` has the model read each text and list the words that are like
each of them and fit in its place, using the `lexicon`. `edits` writes those into the text and combines them, without
the model. `judging` has the model read each variant beside its source, and ranks those that read about as well.
"""
