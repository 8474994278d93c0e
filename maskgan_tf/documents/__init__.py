"""Documents: from a file's source to the passages that a person reads, and from edits back to the source.

    source ──reader──► passages ──job──► edits ──`rewritten`──► the same source, changed only there

`passage.py` has the types, and `readers.py` picks a format's reader. Nothing here reads a file or loads TensorFlow.
"""
