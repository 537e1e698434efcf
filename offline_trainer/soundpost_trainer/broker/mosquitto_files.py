"""The text of Mosquitto's config, ACL and password file. deploy/mosquitto/ holds the first two with their defaults."""

import base64
import hashlib
import secrets
from collections.abc import Iterable, Mapping
from pathlib import PurePath

from soundpost.mqtt.home_assistant import BIRTH_TOPIC, discovery_topic
from soundpost.mqtt.relay import FOR_CONSUMERS
from soundpost.protocol.topics import FROM_SENSOR, FROM_TRAINER, RETAINED, Topic, Topics

TRAINER = "trainer"
CONSUMER = "consumer"
HOME_ASSISTANT = "consumer.home-assistant"
"""Further consumers are `consumer.<name>`. No sensor's name has a dot."""


def config(folder: PurePath, *, port: int, bind: str, user: str, plugins: Mapping[str, str]) -> str:
    """`plugins` has the path of each plugin that takes an option's place, by that option."""

    def option(name: str, path: PurePath) -> str:
        return f"global_plugin {plugins[name]}\nplugin_opt_{name} {path}" if name in plugins else f"{name} {path}"

    return f"""\
# Mosquitto for Soundpost: TLS only, no anonymous clients.
user {user}
allow_anonymous false
{option("password_file", folder / "passwords")}
{option("acl_file", folder / "acl")}

# The trainer's session holds the alerts that are sent while it is off.
persistence true
persistence_location {folder}/
autosave_interval 60
persistent_client_expiration 35d
max_queued_messages 1000000
max_queued_bytes 268435456
# Telegraf acknowledges only at each flush, every 10 s. The default of 20 would hold it to two messages a second.
max_inflight_messages 1000

# No message of Soundpost's is over 100 KB.
max_packet_size 131072
set_tcp_nodelay true

listener {f"{port} {bind}".strip()}
certfile {folder / "server.crt"}
keyfile {folder / "server.key"}
# Otherwise one client could take another's id, and so cut it off and discard its session.
use_username_as_clientid true
"""


def acl(topics: Topics, consumers: Iterable[str] = (CONSUMER, HOME_ASSISTANT)) -> str:
    lines = ["# Mosquitto's ACL for Soundpost. A sensor's user name is its own name, and %u stands for that."]
    lines += [f"pattern write {topics.prefix}/%u/{topic}" for topic in FROM_SENSOR]
    lines += [f"pattern read {topics.prefix}/%u/{topic}" for topic in (*FROM_TRAINER, Topic.PROBE)]
    lines += [f"pattern readwrite {discovery_topic('%u')}", f"pattern read {BIRTH_TOPIC}"]
    lines += _user(TRAINER, topics)
    lines += [f"topic read {topics.of_all(topic)}" for topic in FROM_SENSOR]
    lines += [f"topic write {topics.of_all(topic)}" for topic in FROM_TRAINER]
    lines += ["# To clear what the broker keeps of a retired sensor.", f"topic write {discovery_topic('+')}"]
    lines += [f"topic write {topics.of_all(topic)}" for topic in FROM_SENSOR if topic in RETAINED]
    for name in consumers:
        lines += _user(name, topics)
        lines += [f"topic read {topics.of_all(topic)}" for topic in FOR_CONSUMERS]
        lines += [f"topic read {discovery_topic('+')}", *[f"topic write {BIRTH_TOPIC}"] * (name == HOME_ASSISTANT)]
    return "\n".join(lines) + "\n"


def _user(name: str, topics: Topics) -> list[str]:
    # Patterns apply to every user, so these must be kept from acting as a sensor.
    return ["", f"user {name}", f"topic deny {topics.prefix}/{name}/#", f"topic deny {discovery_topic(name)}"]


def password_hash(password: str) -> str:
    """As mosquitto_passwd makes it. The passwords are random, so its few rounds are enough."""
    salt, rounds = secrets.token_bytes(12), 101
    digest = hashlib.pbkdf2_hmac("sha512", password.encode(), salt, rounds)
    return f"$7${rounds}${base64.b64encode(salt).decode()}${base64.b64encode(digest).decode()}"
