"""The registry of sensors, the changes to their models, and the MQTT service.

Every function takes a `Registry`, may be called from any thread or process whether or not `serve` runs,
gives the types in `records`, and raises SoundpostError with a message for the operator.

A *change* is a merge, a lesson or a drift to judge. Applying one makes a *version* of the sensor's model, and the
*head* is the version that it should run. A *verdict* is a standing in the sensor's signed settings.
"""
