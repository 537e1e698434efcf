"""Recordings with their labels, as people and their tools save them."""
