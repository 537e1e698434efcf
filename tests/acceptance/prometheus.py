"""A real Prometheus scrapes `/metrics` on loopback, with the config that docs/console.md gives.

.venv/bin/python -m tests.acceptance.prometheus FOLDER_OF_PROMETHEUS_AND_PROMTOOL
"""

import re
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx

from soundpost_trainer.console.server import serving
from soundpost_trainer.fleet.registry import keys, sensors
from soundpost_trainer.fleet.registry.database import Registry
from tests.support.commands import soundpost
from tests.support.showcase import fill
from tests.support.waiting import free_port, wait_until

DOCS = Path(__file__).parents[2] / "docs/console.md"


def main(programs, folder):
    registry, port = Registry(folder / "trainer", create=True), free_port()
    keys.ensure(registry)
    fill(registry)
    token = soundpost("fleet", "metrics-token", "--data-dir", registry.data_dir).out
    (folder / "soundpost.token").write_text(token)

    def query(text):
        with suppress(httpx.HTTPError):
            answer = httpx.get(f"http://127.0.0.1:{port}/api/v1/query", params={"query": text}, trust_env=False)
            return answer.raise_for_status().json()["data"]["result"]

    with serving(registry.data_dir, port=0) as address:
        config = re.search(r"```yaml\n(scrape_configs:.*?)```", DOCS.read_text("utf-8"), re.DOTALL)[1]
        config = config.replace("127.0.0.1:8471", address.removeprefix("http://"))
        (folder / "prometheus.yml").write_text(f"global: {{scrape_interval: 1s}}\n{config}")
        scraped = httpx.get(f"{address}/metrics", headers={"Authorization": f"Bearer {token.strip()}"}, trust_env=False)
        subprocess.run([programs / "promtool", "check", "metrics"], input=scraped.content, check=True)
        words = ["--config.file=prometheus.yml", "--storage.tsdb.path=data", f"--web.listen-address=127.0.0.1:{port}"]
        with subprocess.Popen([programs / "prometheus", *words, "--log.level=warn"], cwd=folder) as server:
            try:
                up = wait_until(lambda: query("soundpost_sensor_up"), "a scrape")
                (sounding,) = query('soundpost_sensor_attention{reason="known_fault"} == 1')
                (samples,) = query("scrape_samples_scraped")
            finally:
                server.terminate()
    assert len(up) == len(sensors.summaries(registry))
    assert sounding["metric"]["sensor"] == "compressor"
    print(f"Prometheus took {samples['value'][1]} samples of {len(up)} sensors, and promtool has no objection.")


if __name__ == "__main__":
    with TemporaryDirectory() as scratch:
        main(Path(sys.argv[1]).resolve(), Path(scratch))
