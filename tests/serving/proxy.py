"""A reverse proxy on loopback. It stands for a second machine, and lets a test see, hold back or replace answers."""

import contextlib
import http.client
import json
import ssl
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

import trustme


class Proxy(ThreadingHTTPServer):
    """`answer(route, body)` may give a status and a reply in place of the server's. `log` has each POST."""

    request_queue_size = 64

    def __init__(self, target):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.reset(target)

    def reset(self, target):
        self.target = target
        self.answer = lambda route, body: None
        self.log = []

    def handle_error(self, *_):
        """A browser hangs up on the requests that it no longer wants."""

    def forward(self, method, route, content, headers):
        try:
            with contextlib.closing(http.client.HTTPConnection(urlsplit(self.target).netloc)) as connection:
                connection.request(method, route, content, headers)
                response = connection.getresponse()
                return response.status, response.getheaders(), response.read()
        except OSError:
            return 502, [("Content-Type", "text/html")], b"<h1>Bad Gateway</h1>"


class _Handler(BaseHTTPRequestHandler):
    def _pass_on(self):
        content = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        body = json.loads(content) if content else None
        if replaced := self.server.answer(self.path, body):
            status, headers, reply = replaced[0], [], json.dumps(replaced[1]).encode()
        else:
            passed = {name: value for name, value in self.headers.items() if name.lower() not in ("host", "origin")}
            status, headers, reply = self.server.forward(self.command, self.path, content, passed)
        if body:
            self.server.log.append((self.path, body, status))
        self.send_response_only(status)
        for name, value in headers:
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(reply)

    do_GET = do_POST = _pass_on


@contextlib.contextmanager
def proxying(target, tls=False):
    with Proxy(target) as proxy:
        if tls:
            context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
            trustme.CA().issue_cert("127.0.0.1").configure_cert(context)
            proxy.socket = context.wrap_socket(proxy.socket, server_side=True, do_handshake_on_connect=False)
        proxy.url = f"{'https' if tls else 'http'}://127.0.0.1:{proxy.server_port}/"
        threading.Thread(target=proxy.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield proxy
        finally:
            proxy.shutdown()
