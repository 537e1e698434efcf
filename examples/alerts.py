"""Prints the alerts that call for a person. It needs only paho-mqtt 2.

python alerts.py HOST PORT USERNAME PASSWORD_FILE CA_FILE
"""

import json
import sys
from collections import deque
from pathlib import Path

import paho.mqtt.client as mqtt

host, port, username, password_file, ca_file = sys.argv[1:]
seen = deque(maxlen=10_000)
DRIFTS = {
    "recurring": "a sound keeps coming",
    "stopped": "a usual sound has stopped",
    "overrun": "a usual sound has gone on for too long",
}


def on_connect(client, _data, _flags, reason, _properties):
    if reason.is_failure:
        sys.exit(f"the broker refused us: {reason}")
    client.subscribe([(f"soundpost/+/{topic}", 1) for topic in ("event", "drift", "health")])


def on_message(_client, _data, message):
    alert, topic = json.loads(message.payload), message.topic.rpartition("/")[2]
    if (alert["sensor"], alert["id"]) in seen:  # After a cut, a message can come twice.
        return
    seen.append((alert["sensor"], alert["id"]))
    if topic == "event" and alert["phase"] == "start" and alert["notify"]:
        names = alert.get("matched") or [tag["label"] for tag in alert["tags"][:1]]
        text = f"{alert['label'] or ', '.join(names) or 'a sound'}, {alert['excess_db']:+.0f} dB"
    elif topic == "drift":
        what = alert.get("label") or DRIFTS.get(alert.get("kind"), "the background has changed")
        text = f"{what}: {alert['change']}"
    elif topic == "health" and not alert["ok"]:
        text = f"{alert['component']} fault: {alert['cause']}"
    else:
        return
    print(f"{alert['time']} {alert['sensor']}: {text}{' (late)' if alert['late'] else ''}", flush=True)


# With a fixed id and a lasting session, the broker keeps alerts while this is not running.
client = mqtt.Client(mqtt.CallbackAPIVersion.VERSION2, client_id=username, clean_session=False)
client.on_connect, client.on_message = on_connect, on_message
client.on_subscribe = lambda *_: print("listening", file=sys.stderr, flush=True)
client.suppress_exceptions = True  # One malformed message is logged, and does not end the program.
client.enable_logger()
client.username_pw_set(username, Path(password_file).read_text().strip())
client.tls_set(ca_file)
client.connect(host, int(port))
client.loop_forever()
