"""The MQTT service behind `serve`."""
