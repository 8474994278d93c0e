"""What training minimises: losses, rewards, baselines and regularisers."""
