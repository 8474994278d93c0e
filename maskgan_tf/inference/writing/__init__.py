"""Writing new text.

`drafts` has the model go on from prompts, and weigh what it wrote. `writer` keeps the drafts that are whole and new,
with `including` for words that must appear. `sentences` fills `<m:sentence>`. `prose` has the rules about plain text.
"""
