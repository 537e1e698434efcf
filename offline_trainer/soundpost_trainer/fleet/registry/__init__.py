"""What the trainer knows of its sensors."""
