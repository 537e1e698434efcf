"""What the trainer has learned for one sensor, and its file."""
