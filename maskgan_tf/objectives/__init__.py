"""What training minimises: losses, rewards and baselines."""
