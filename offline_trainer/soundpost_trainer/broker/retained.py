"""What a broker keeps of a sensor."""

from soundpost.mqtt.connection import Connection
from soundpost.mqtt.home_assistant import discovery_topic
from soundpost.protocol.topics import RETAINED, Topics


def clear(connection: Connection, topics: Topics, sensor: str) -> None:
    """Deletes its retained messages, and so its device in Home Assistant. One try, which does not wait."""
    for path in (discovery_topic(sensor), *(topics.of(sensor, topic) for topic in sorted(RETAINED))):
        connection.publish(path, b"", retain=True)
