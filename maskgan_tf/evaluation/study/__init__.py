"""The paper's blind study: shuffled pairs for people to rate, a key kept apart, and the tally."""
