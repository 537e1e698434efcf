"""Embeds seconds and compares them, compiled. Only `layout` is imported at run time."""
