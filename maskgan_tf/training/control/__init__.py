"""What decides the course of training."""
