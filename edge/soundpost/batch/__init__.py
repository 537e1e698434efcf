"""Working through recordings on disk: in order, in parallel, and without losing a batch to one bad file."""
