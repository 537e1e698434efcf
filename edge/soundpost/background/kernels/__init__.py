"""What the tracker computes every second and every ten, compiled."""
