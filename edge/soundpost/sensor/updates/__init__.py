"""From a signed offer to a confirmed model."""
