"""What a user would do instead, in PyTorch. These modules run in an environment that has no TensorFlow."""
