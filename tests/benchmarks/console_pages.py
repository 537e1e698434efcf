"""The CPU time and size of the console's pages at the trainer's limits: python -m tests.benchmarks.console_pages"""

import time
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import httpx

from soundpost_trainer.console import access
from soundpost_trainer.console.server import serving
from soundpost_trainer.fleet.registry import limits
from soundpost_trainer.fleet.registry.database import Registry
from tests.support.fleet import Voice, tell
from tests.support.showcase import Actor, add_levels


def populate(registry):
    """1,000 sensors, of which one has all the events that are kept."""
    full, now, allowance = Actor(registry, "full"), time.time(), limits.MEMBER
    add_levels(registry, "full")
    with registry.writing():
        tell(registry, *(Voice(f"s{n}").state(level_dbfs=-50.0, drift_active=n % 10 == 0) for n in range(999)))
        for n in range(allowance.events - allowance.events_with_features):
            columns = {"time": now - 50 * n, "notify": n % 100 == 0, "late": False, "excess_db": 9.0}
            registry.insert("events", sensor="full", event_id=str(n), **columns)
        for n in range(allowance.events_with_features):
            full.hears(("knock", "whistle", "engine")[n % 3], n=n)


def main():
    with TemporaryDirectory() as folder:
        registry = Registry(Path(folder), create=True)
        populate(registry)
        with serving(registry.data_dir, port=0) as address, httpx.Client(base_url=address, timeout=60) as client:
            client.get(access.login_link(registry))
            client.headers["Authorization"] = f"Bearer {access.new_metrics_token(registry)}"
            full = [f"/sensors/full{end}" for end in ("?span=month", "/teach", "/history.csv?span=month")]
            for path in ("/", "/models", "/metrics", *full):
                times = []
                for _ in range(5):
                    start = time.process_time()
                    size = len(client.get(path).raise_for_status().content)
                    times.append(time.process_time() - start)
                print(f"{path:<40} {1000 * median(times):5.0f} ms {size / 1000:6.0f} KB")


if __name__ == "__main__":
    main()
