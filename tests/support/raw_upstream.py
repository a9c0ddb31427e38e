"""An upstream that sends exactly the bytes that a test gives it."""

import select
import threading
from contextlib import suppress
from dataclasses import dataclass
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

EVENTS = [("Content-Type", "text/event-stream")]


@dataclass
class Request:
    method: str
    target: str
    headers: Message
    body: bytes
    was_cancelled: bool = False


class RawUpstream(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url, self.requests = f"http://127.0.0.1:{self.server_port}", []
        self.answer([b"{}"])

    def answer(self, chunks, status=200, headers=(), after=None):
        """Among `chunks`, a `threading.Event` is waited for, and None breaks the connection.

        `status` may be a function of the request. The headers wait for the event `after`.
        """
        self.reply = chunks, status, [*headers], after
        return self

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def handle(self):
        with suppress(ConnectionError):
            super().handle()

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"] or 0))
        request = Request(self.command, self.requestline.split()[1], self.headers, body)
        self.server.requests.append(request)
        try:
            self._reply(request, *self.server.reply)
        except ConnectionError:
            request.was_cancelled = self.close_connection = True

    do_GET = do_HEAD = do_DELETE = do_POST

    def _reply(self, request, chunks, status, headers, after):
        if after:
            self._wait_for(after)
        self.send_response(status(request) if callable(status) else status)
        for name, value in [*headers, ("Transfer-Encoding", "chunked")]:
            self.send_header(name, value)
        self.end_headers()
        for chunk in [] if self.command == "HEAD" else [*chunks, b""]:
            if chunk is None:
                raise ConnectionError
            if isinstance(chunk, threading.Event):
                self._wait_for(chunk)
            else:
                self.wfile.write(b"%x\r\n%b\r\n" % (len(chunk), chunk))

    def _wait_for(self, event):
        while not event.wait(0.02):
            if select.select([self.connection], [], [], 0)[0]:
                raise ConnectionError

    def log_message(self, *_):
        pass
