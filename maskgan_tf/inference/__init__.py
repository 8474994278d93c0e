"""Using a trained model. Each layer calls only those listed before it.

graph/      What a SavedModel holds: parsing, the search, scoring and splicing.
runtime     The only caller of the graph. It traces, cuts work into chunks, and charges for it.
propose/    Where fills come from besides the search: the user's own, words from pieces, and sentences.
rank        Orders proposals, and gives each its probability.
filling/, writing/, correction/, augmentation/, anonymizing/      The tasks.
mending     Corrects and anonymizes a training text.
infiller    The front that the commands, Python and the server share.
"""
