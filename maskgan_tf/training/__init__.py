"""The stages, their compiled steps and the loop around them."""
