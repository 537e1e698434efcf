"""`soundpost run` as a child process, and the trainer's side of the protocol played by hand."""

import hashlib
import json
import os
import re
import struct
import subprocess
import sys
import threading
from contextlib import suppress
from functools import cache
from pathlib import Path

import numpy as np
import yaml
from msgspec.structs import replace

from soundpost.features.layout import RATE
from soundpost.key_files import save_public_key
from soundpost.model.file import dumps
from soundpost.model.model import Step
from soundpost.mqtt.connection import Broker, Connection
from soundpost.protocol import messages
from soundpost.protocol.signing import SigningKey
from soundpost.protocol.topics import Topic, Topics
from soundpost_trainer.evaluation.synthesis import breeze, soundscape, to_samples, whistle
from tests.support.sites import trained_model
from tests.support.waiting import DEADLINE_S, wait_until

NAME = "pond"
# Where bytecode is turned off, compiling would be most of each child's work.
_KEEP_BYTECODE = {
    "PYTHONDONTWRITEBYTECODE": "",
    "PYTHONPYCACHEPREFIX": str(Path(__file__).parents[2] / ".pytest_cache/bytecode"),
}


def stream_header(rate=16_000, channels=1):
    """Of 16-bit WAV of unknown length."""
    form = struct.pack("<HHIIHH", 1, channels, rate, 2 * channels * rate, 2 * channels, 16)
    return b"RIFF\xff\xff\xff\xffWAVEfmt \x10\0\0\0" + form + b"data\xff\xff\xff\xff"


def write_config(folder, **keys):
    path = Path(folder) / "sensor.yaml"
    path.write_text(yaml.safe_dump(json.loads(json.dumps(keys, default=str))))
    path.chmod(0o600)
    return path


def faked_clock(path):
    """The environment in which a process reads its wall clock's offset from `path`, such as "-3600" (seconds)."""
    library = next(Path("/usr/lib").glob("*/faketime/libfaketimeMT.so.1"), None)
    assert library, "the tests need libfaketime: apt install libfaketime"
    return {
        "LD_PRELOAD": str(library),
        "FAKETIME_TIMESTAMP_FILE": str(path),
        "FAKETIME_NO_CACHE": "1",
        "FAKETIME_DONT_FAKE_MONOTONIC": "1",
        "FAKETIME_FORCE_MONOTONIC_FIX": "0",
    }


class Process:
    """A context manager for one `soundpost` command. `prelude` is Python to run in it first, to plant a fault."""

    def __init__(self, *words, env=None, prelude="", stdin=subprocess.PIPE):
        program = f"{prelude}\nfrom soundpost.cli import main\nmain()"
        self.process = subprocess.Popen(
            [sys.executable, "-c", program, *map(str, words)],
            stdin=stdin,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            env=os.environ | _KEEP_BYTECODE | (env or {}),
        )
        self._output, self._log = [], []
        self._readers = [
            threading.Thread(target=lines.extend, args=(pipe,), daemon=True)
            for lines, pipe in ((self._output, self.process.stdout), (self._log, self.process.stderr))
        ]
        for reader in self._readers:
            reader.start()
        self._header = stream_header()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()
        print(self.log, file=sys.stderr)  # pytest shows it when the test fails.

    @property
    def output(self):
        return b"".join(self._output).decode()

    @property
    def log(self):
        return b"".join(self._log).decode()

    def feed(self, samples):
        """16 kHz mono, for `--input -`."""
        self.process.stdin.write(self._header + samples.tobytes())
        self.process.stdin.flush()
        self._header = b""

    def wait_log(self, text):
        wait_until(lambda: text in self.log, lambda: f"{text!r} in the log:\n{self.log}")

    def boot(self, listener):
        """Its `boot`, once its first state has come."""
        boot = wait_until(lambda: re.search(r"\(boot (\w+)\)", self.log), lambda: f"its start:\n{self.log}")[1]
        return listener.wait("state", boot=boot)["boot"]

    def wait(self):
        status = self.process.wait(DEADLINE_S)
        for reader in self._readers:
            reader.join(DEADLINE_S)
        return status

    def finish(self):
        """Ends its input, and checks that it exits well."""
        self.process.stdin.close()
        assert self.wait() == 0, self.log
        assert "Traceback" not in self.log, self.log

    def stop(self):
        self.process.terminate()
        assert self.wait() == 0, self.log

    def kill(self):
        self.process.kill()
        self.wait()
        for pipe in filter(None, (self.process.stdin, self.process.stdout, self.process.stderr)):
            with suppress(OSError):
                pipe.close()


class HandTrainer:
    """A context manager. It answers a pull with at most `chunk_bytes` at a time, and only below `serve_below`."""

    def __init__(self, url, folder, *, sensor=NAME, **credentials):
        self.key = SigningKey.generate()
        self.public_file = Path(folder) / "trainer.pub"
        save_public_key(self.key.public, self.public_file)
        self.files = {}
        self.chunk_bytes, self.serve_below = messages.CHUNK_BYTES, float("inf")
        self._sensor = sensor
        self.connection = Connection(
            Broker.from_url(url, **credentials),
            subscriptions=[Topics().of(sensor, Topic.REQUEST)],
            on_message=self._serve,
            retry_max_s=0.25,
        )

    def __enter__(self):
        self.connection.start()
        wait_until(lambda: self.connection.connected, "the broker")
        return self

    def __exit__(self, *_):
        self.connection.close()

    def offer(self, data, version, *, key=None, trial=True):
        sha256 = hashlib.sha256(data).hexdigest()
        self.files[sha256] = data
        offer = messages.Offer(sensor=self._sensor, version=version, size=len(data), sha256=sha256, trial=trial)
        return self.send((key or self.key).sign(offer))

    def settings(self, version, *, key=None, **values):
        return self.send((key or self.key).sign(messages.Settings(sensor=self._sensor, version=version, **values)))

    def send(self, message):
        topic = messages.topic_of(message)
        path, payload, retain = Topics().of(self._sensor, topic), messages.encode(message), topic != Topic.ACK
        wait_until(lambda: self.connection.deliver(path, payload, retain=retain) is None, "the broker to take it")
        return message

    def _serve(self, _path, payload):
        request = messages.decode(Topic.REQUEST, payload, sensor=self._sensor)
        end = min(request.offset + min(request.length, self.chunk_bytes), self.serve_below)
        if data := self.files[request.sha256][request.offset : end]:
            chunk = messages.Chunk(
                sensor=self._sensor, version=request.version, sha256=request.sha256, offset=request.offset, data=data
            )
            self.connection.publish(Topics().of(self._sensor, Topic.CHUNK), messages.encode(chunk))


@cache
def quiet(seconds, seed=7):
    return soundscape(seconds, seed=seed, events=False)[0]


@cache
def eventful(events, *, seed=7):
    """20 s of background, and then a whistle of 2 s in every 15 s."""
    rng = np.random.default_rng(seed)
    audio = breeze(20 + 15 * events, rng)
    for n in range(events):
        # Played faster or slower, as a sound that keeps coming becomes background.
        places = np.arange(2 * RATE) * (1.0, 0.4, 1.6, 0.25, 2.6, 0.63)[n % 6]
        sound = whistle((places[-1] + 1) / RATE, rng)
        audio[(20 + 15 * n) * RATE :][: 2 * RATE] += 3 * np.interp(places, np.arange(len(sound)), sound)
    return to_samples(audio)


@cache
def model_bytes(note="", *, unreviewed=()):
    """The trained model; each note gives another file."""
    return dumps(replace(trained_model(), lineage=(Step("train", note),), unreviewed=unreviewed))
