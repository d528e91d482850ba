"""Real SMTP and HTTP servers on the loopback address, which keep what they are sent."""

import email
import email.policy
import json
import socket
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from aiosmtpd.controller import Controller


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return free.getsockname()[1]


class Webhook(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.received, self.status = [], 200
        self.rejected_text = None  # a request that contains it is answered with 400
        self.url = f"json://127.0.0.1:{self.server_port}/hook"

    def titles(self):
        return [message["title"].removeprefix("[programme] ") for message in self.received]


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        status = 400 if self.server.rejected_text and self.server.rejected_text in str(body) else self.server.status
        if status == 200:
            self.server.received.append(body | {"path": self.path})
        self.send_response(status)
        self.send_header("Content-Length", "2")
        self.end_headers()
        self.wfile.write(b"ok")

    def log_message(self, *_):
        pass


@contextmanager
def webhook_server(tls=None):
    with Webhook() as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


class Mailbox:
    def __init__(self):
        self.received, self.port = [], free_port()
        self.url = f"mailto://127.0.0.1:{self.port}?from=crisp@example.com&to=ops@example.com"

    async def handle_DATA(self, server, session, envelope):
        self.received.append(email.message_from_bytes(envelope.content, policy=email.policy.default))
        return "250 OK"

    @contextmanager
    def up(self, **options):
        controller = Controller(self, hostname="127.0.0.1", port=self.port, server_hostname="localhost", **options)
        controller.start()
        try:
            yield self
        finally:
            controller.stop()
