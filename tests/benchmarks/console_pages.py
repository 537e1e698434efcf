"""The CPU time and size of every page, for a small fleet and at the trainer's limits.

python -m tests.benchmarks.console_pages
"""

import time
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import httpx

from soundpost_trainer.console import access
from soundpost_trainer.console.server import serving
from soundpost_trainer.fleet.registry import history, keys, limits
from soundpost_trainer.fleet.registry.database import Registry
from tests.support.fleet import Voice, tell
from tests.support.showcase import PUMP_ON, Actor, add_bands, ago, fill

FULL = "pump-house"


def grow(registry):
    """To 1,000 sensors, of which one has all the events, entries, drifts and bands that are kept."""
    full, now, allowance = Actor(registry, FULL, model=False), time.time(), limits.MEMBER
    add_bands(registry, FULL, days=400, coarse_s=limits.HISTORY_S, fine_s=limits.FINE_LEVELS_S)
    with registry.writing():
        tell(registry, *(Voice(f"s{n}").state(level_dbfs=-50.0, drift_active=n % 10 == 0) for n in range(986)))
        for n in range(allowance.events - allowance.events_with_features):
            columns = {"time": now - 50 * n, "notify": n % 100 == 0, "late": False, "excess_db": 9.0}
            registry.insert("events", sensor=FULL, event_id=str(n), **columns)
        for n in range(allowance.events_with_features):
            full.hears(("knock", "whistle", "engine")[n % 3], n=1_000 + n)
        for n in range(allowance.entries):
            history.note(registry, FULL, "status", "online", at=now - 500 * n, online=n % 2 == 0)
        for n in range(limits.RECORDS):
            tell(registry, full.drift(f"d{n}", time=ago(3_000 * n)))
        for n in range(0, 986, 10):
            tell(registry, Voice(f"s{n}").drift("d"))
        for n in range(limits.ACTIONS):
            registry.record_action("set", f"s{n % 986}", "set the sensitivity")


def measure(client, path):
    times = []
    for _ in range(5):
        start = time.process_time()
        size = len(client.get(path).raise_for_status().content)
        times.append(time.process_time() - start)
    return f"{1000 * median(times):6.0f} ms {size / 1000:5.0f} KB"


def main():
    with TemporaryDirectory() as folder:
        registry = Registry(Path(folder), create=True)
        keys.ensure(registry)
        merged, _ = fill(registry)
        own = ["", "?span=month", "?span=month&page=9999", "/events/knock-0", "/states", f"/states/{PUMP_ON.id}"]
        own += ["/drifts", f"/changes/{merged}", "/teach", "/models", "/settings", "/history.csv?span=month"]
        paths = ["/", "/review", "/models", "/log", "/metrics", *(f"/sensors/{FULL}{end}" for end in own)]
        with serving(registry.data_dir, port=0) as address, httpx.Client(base_url=address, timeout=90) as client:
            client.get(access.login_link(registry))
            client.headers["Authorization"] = f"Bearer {access.new_metrics_token(registry)}"
            small = [measure(client, path) for path in paths]
            grow(registry)
            print(f"{'':<44}{'14 sensors':>18}{'1,000 sensors':>18}")
            for path, first in zip(paths, small, strict=True):
                print(f"{path:<44}{first}{measure(client, path)}")


if __name__ == "__main__":
    main()
