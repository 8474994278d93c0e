"""The LSTM family: the paper's networks, and the default that improves on them."""
