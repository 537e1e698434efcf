"""The registry of sensors, the changes to their models, and the MQTT service.

Every function takes a `Registry`, may be called from any thread or process whether or not `serve` runs,
gives the types in `records`, and raises SoundpostError with a message for the operator.

"""
