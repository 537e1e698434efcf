"""Topics, messages and signatures, with no I/O."""
