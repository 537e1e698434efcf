"""Audio of events and drifts: which is kept on the sensor, and which may leave it."""
