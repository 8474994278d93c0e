"""From words, already cut out of a text, to ids: one lookup for each kind of tokenizer. All in the graph."""
