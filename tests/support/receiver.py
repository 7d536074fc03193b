"""A webhook's receiver on loopback, which keeps what it is sent."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Receiver(ThreadingHTTPServer):
    request_queue_size = 64

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/hooks/private-path"
        self.status, self.received = 204, []
        self.answering = threading.Event()  # clear it to make requests hang
        self.answering.set()

    @property
    def events(self):
        return [json.loads(body) for _, body in self.received]


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        status, body = self.server.status, self.rfile.read(int(self.headers["content-length"]))
        self.server.received.append((dict(self.headers), body))
        self.server.answering.wait()
        self.send_response(status)
        self.send_header("location", self.server.url)
        self.end_headers()

    def log_message(self, *_):
        pass


@contextmanager
def receiving():
    with Receiver() as receiver:
        threading.Thread(target=receiver.serve_forever, args=[0.01], daemon=True).start()
        yield receiver
        receiver.answering.set()
        receiver.shutdown()
