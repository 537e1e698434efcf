"""Mosquitto with its certificates, and the embedded broker."""
