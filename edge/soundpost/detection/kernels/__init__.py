"""The detector's work for each second, compiled."""
