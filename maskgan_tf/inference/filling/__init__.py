"""From texts with blanks to their fills. `graph.py` is what an export holds, and the rest is Python around it."""
