"""The broker that `serve` runs when it is given none: amqtt on loopback, with no accounts and no memory."""

import asyncio
import logging
import socket
import threading
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from typing import Self

from amqtt.broker import Broker as Amqtt

from soundpost.errors import SoundpostError
from soundpost.mqtt.connection import Broker

_HOST = "127.0.0.1"


class EmbeddedBroker:
    """A context manager. The trainer connects at `private` and then calls `open`.

    Until then `public` answers no one: a sensor that came first would hand its backlog to nobody.
    """

    def __init__(self, port: int) -> None:
        """With port 0, any free one."""
        try:
            self._sockets = [socket.create_server((_HOST, number)) for number in (port, 0)]
        except OSError as error:
            raise SoundpostError(
                f"the embedded broker cannot use port {port} ({error.strerror}). Choose another with --port, "
                f"or use the broker that is there with --broker mqtt://{_HOST}:{port}"
            ) from error
        self.public, self.private = (Broker(_HOST, sock.getsockname()[1]) for sock in self._sockets)
        self._loop: Future[asyncio.AbstractEventLoop] = Future()
        self._opening, self._closing = asyncio.Event(), asyncio.Event()
        self._thread = threading.Thread(target=lambda: asyncio.run(self._serve()), name="broker", daemon=True)

    def __enter__(self) -> Self:
        # It logs a traceback for each client that tries MQTT 5 or hangs up.
        for name in ("amqtt", "transitions", "asyncio"):
            logging.getLogger(name).setLevel(logging.CRITICAL)
        self._thread.start()
        self._loop.result()
        return self

    def open(self) -> None:
        self._loop.result().call_soon_threadsafe(self._opening.set)

    def __exit__(self, *_: object) -> None:
        for event in (self._closing, self._opening):
            with suppress(RuntimeError):  # The loop has ended already.
                self._loop.result().call_soon_threadsafe(event.set)
        self._thread.join(3)

    async def _serve(self) -> None:
        try:
            plugins = {"amqtt.plugins.authentication.AnonymousAuthPlugin": {"allow_anonymous": True}}
            broker = Amqtt({"listeners": {"default": {"type": "external"}}, "plugins": plugins})
            await broker.start()
        except Exception as error:
            self._loop.set_exception(error)
            return
        self._loop.set_result(asyncio.get_running_loop())
        accept = partial(broker.stream_connected, listener_name="default")
        servers = [await asyncio.start_server(accept, sock=self._sockets[1])]
        await self._opening.wait()
        servers.append(await asyncio.start_server(accept, sock=self._sockets[0]))
        await self._closing.wait()
        for server in servers:
            server.close()
        await broker.shutdown()
