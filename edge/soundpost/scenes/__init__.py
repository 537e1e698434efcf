"""Naming the kind of place."""
