"""Writing tokens with any generator: roll-outs, the beam and the search over whole texts."""
