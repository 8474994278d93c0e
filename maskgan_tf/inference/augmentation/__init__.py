"""Variants of texts that keep their meaning and their label.

`protection` says which words may change. `candidates` has the model read each text and list the words that are like
each of them and fit in its place, using the `lexicon`. `drawing` makes variants from those lists, without the model.
`new_rows` has a model that writes make wholly new texts of a class.
"""
