"""A server on loopback that takes notices as Apprise's json:// sends them, and can be down, refuse or hang."""

import json
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class MockReceiver:
    """Use it as a context manager, and give `url` to flowvane.

    `status` is its answer. `requests` has the JSON of every request, and `messages` of those that it accepted.
    """

    def __init__(self, listening=True):
        self.status = 200
        self.requests = []
        self.messages = []
        self._changed = threading.Condition()
        self._answering = threading.Event()
        self._answering.set()
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler, bind_and_activate=False)
        self._server.receiver = self
        self._server.server_bind()  # The port is ours, but refuses connections until `listen`.
        self._is_listening = False
        self.address = f"127.0.0.1:{self._server.server_port}"
        self.url = f"json://{self.address}"
        if listening:
            self.listen()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.answer()
        if self._is_listening:
            self._server.shutdown()
        self._server.server_close()

    @property
    def titles(self):
        return [message["title"] for message in self.messages]

    def listen(self):
        self._server.server_activate()
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        self._is_listening = True

    def hang(self):
        """Requests get no answer until `answer`."""
        self._answering.clear()

    def answer(self):
        self._answering.set()

    def wait_for(self, messages=0, requests=0, seconds=20):
        """Returns the accepted messages, once there are at least so many."""
        with self._changed:
            arrived = self._changed.wait_for(
                lambda: len(self.messages) >= messages and len(self.requests) >= requests, seconds
            )
        assert arrived, f"only {len(self.requests)} requests came, and these were accepted: {self.messages}"
        return list(self.messages)

    def _take(self, payload):
        status = self.status
        self._note(self.requests, payload)
        self._answering.wait()
        if status == 200:
            self._note(self.messages, payload)
        return status

    def _note(self, payloads, payload):
        with self._changed:
            payloads.append(payload)
            self._changed.notify_all()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        status = self.server.receiver._take(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        with suppress(ConnectionError):
            self.send_response(status)
            self.send_header("Content-Length", "2")
            self.end_headers()
            self.wfile.write(b"ok")

    def log_message(self, *_):
        pass
