"""examples/node_red.json in a running Node-RED, with no editor, over TLS.

.venv/bin/python -m tests.acceptance.node_red NODE_RED_PROGRAM FOLDER
"""

import json
import subprocess
import sys
from pathlib import Path

from soundpost_trainer.broker import mosquitto
from tests.support import cards, own_broker
from tests.support.waiting import free_port, wait_until


def main(program, folder):
    folder = Path(folder).resolve()
    folder.mkdir()
    data_dir = cards.trainer_folder(folder / "data")
    mosquitto.add_sensor(data_dir, "pond")
    broker = mosquitto.add_consumer(data_dir, "node-red").broker
    flow = {node["id"]: node for node in json.loads((Path(__file__).parents[2] / "examples/node_red.json").read_text())}
    flow["soundpost-tls"]["ca"] = str(broker.ca_file)
    flow["soundpost-broker"] |= {"broker": "localhost", "port": broker.port}
    settings = {"uiHost": "127.0.0.1", "uiPort": free_port(), "httpAdminRoot": False, "credentialSecret": False}
    settings |= {"flowFile": "flows.json", "telemetry": {"enabled": False, "updateNotification": False}}
    account = {"soundpost-broker": {"user": broker.username, "password": broker.password}}
    (folder / "flows.json").write_text(json.dumps(list(flow.values())))
    (folder / "flows_cred.json").write_text(json.dumps(account))
    (folder / "settings.js").write_text(f"module.exports = {json.dumps(settings)}")
    log = folder / "log"
    command = [program, "--no-telemetry", "--userDir", folder, "--settings", folder / "settings.js"]
    with own_broker.running(data_dir), log.open("w") as output, subprocess.Popen(command, stdout=output) as node_red:
        try:
            wait_until(lambda: "Connected to broker" in log.read_text(), log.read_text, 300)
            own_broker.send_as(data_dir, "pond", *own_broker.mixed_alerts())
            wait_until(lambda: "microphone fault" in log.read_text(), log.read_text)
        finally:
            node_red.terminate()
    print(log.read_text())
    shown = [line.partition("notifier] ")[2] for line in log.read_text().splitlines() if "notifier] " in line]
    assert [line.partition(", from")[0] for line in shown] == [
        "pond: dog",
        "pond: the background has changed: +9 dB at 4-6 kHz (late",
        "pond: microphone fault: dead: only zeros",
    ]
    print("PASSED")


if __name__ == "__main__":
    main(*sys.argv[1:])
