"""From texts with blanks to their fills. `filler` has the main path, and the other modules wrap it."""
