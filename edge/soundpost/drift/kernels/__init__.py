"""KD3's distance, compiled."""
