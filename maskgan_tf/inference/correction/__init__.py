"""Proofreading: finds the wrong words of a scanned or mistyped text, and mends them.

It is a noisy channel model (Kernighan, Church and Gale, 1990). A candidate for some characters scores the probability
of its words times the probability that those words were misread as what stands there.

`excerpts` cuts a text into words. `edits` is the model of misreading, and `lexicon` lists the words that lie near a
spelling. `lattice` weighs all the candidates of an excerpt against each other: first by the frequencies of words, which
is quick enough to learn the edits from, and then in `context`, by the generator. `corrector` runs those steps.
"""
