"""The connection to the broker, and the queues in front of it."""
