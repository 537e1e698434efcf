"""Which seconds stand out, and the events that they make."""
