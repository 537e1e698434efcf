"""A camera on loopback: RTSP with G.711 audio over TCP. It plays its audio once a connection, and then hangs."""

import re
import socket
import struct
import threading
from contextlib import suppress

_SDP = "v=0\r\no=- 0 0 IN IP4 127.0.0.1\r\ns=camera\r\nt=0 0\r\nm=audio 0 RTP/AVP 8\r\na=control:audio\r\n"
_PACKET_SAMPLES = 160


class Camera:
    def __init__(self, alaw, *, connections=1):
        """`alaw` is 8 kHz A-law."""
        self._alaw, self._connections = alaw, connections
        self._server = socket.create_server(("127.0.0.1", 0))
        self.url = f"rtsp://127.0.0.1:{self._server.getsockname()[1]}/stream"

    def __enter__(self):
        threading.Thread(target=self._serve, daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.close()

    def _serve(self):
        for _ in range(self._connections):
            self._play()

    def _play(self):
        with suppress(OSError), self._server.accept()[0] as client, client.makefile("rb") as lines:
            method = None
            while method != "PLAY":
                request = b"".join(iter(lambda: lines.readline().strip(b"\r\n") + b"\n", b"\n")).decode()
                method, number = request.split()[0], re.search(r"CSeq: (\d+)", request)[1]
                body = _SDP * (method == "DESCRIBE")
                headers = [f"CSeq: {number}", "Session: 1", f"Content-Length: {len(body)}"]
                headers += ["Transport: RTP/AVP/TCP;unicast;interleaved=0-1"] * (method == "SETUP")
                client.sendall("\r\n".join(["RTSP/1.0 200 OK", *headers, "", body]).encode())
            for n, start in enumerate(range(0, len(self._alaw), _PACKET_SAMPLES)):
                packet = struct.pack(">BBHII", 0x80, 8, n, start, 1) + self._alaw[start : start + _PACKET_SAMPLES]
                client.sendall(struct.pack(">cBH", b"$", 0, len(packet)) + packet)
            while lines.read1():
                pass
