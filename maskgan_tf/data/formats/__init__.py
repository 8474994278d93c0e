"""The kinds of file that hold records. `data/tables.py` is the way in."""
