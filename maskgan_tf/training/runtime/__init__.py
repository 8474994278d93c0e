"""What training runs on: devices, optimizers and logs."""
