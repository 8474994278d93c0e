"""Scoring tokens that are already chosen, by the generator or by the discriminator."""
