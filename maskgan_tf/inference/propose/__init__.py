"""Proposers. Each suggests fills that the graph's search would not find, and scores them through the runtime.

A proposer gives `Proposal`s and the log-probability of all that could fill the blanks. `rank` does the rest, so the
probabilities of different proposers agree.
"""
