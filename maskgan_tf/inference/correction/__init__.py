"""Proofreading: finds the wrong words of a scanned or mistyped text, and mends them.

It is a noisy channel model (Kernighan, Church and Gale, 1990). A candidate for some characters scores the probability
of its words times the probability that those words were misread as what stands there.

`excerpts` cuts a text into words, and `languages` says which language each excerpt is in. `lexicon` knows how common
words are, `candidates` lists those that a span may stand for, and `rules` strikes out what no correction may do.
`edits` is the model of misreading. `lattice` weighs the candidates by the frequencies of words, which is quick enough
to learn the document's noise from, and `context` asks the generator about those that are then in doubt. `features` and
`weights` turn all that into each change's probability. `corrector` runs these steps.
"""
