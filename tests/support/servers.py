"""Servers on this machine's loopback address."""

import base64
import contextlib
import http.server
import select
import socket
import socketserver
import subprocess
import threading
import time
from dataclasses import dataclass, field

from support.project import wait_for

USER, PASSWORD = "builder", "hunter2-do-not-leak"


@contextlib.contextmanager
def _serving(server):
    server.daemon_threads = True
    threading.Thread(target=server.serve_forever, daemon=True).start()
    with server:
        try:
            yield server
        finally:
            server.shutdown()


@dataclass
class Mirror:
    """A package index behind a login. Under /debian it sends apt on to `debian`."""

    wheels: list = field(default_factory=list)
    debian: str = ""
    outages: float = 0
    """How many requests to answer with 503 first."""
    requests: list = field(default_factory=list)
    password: str = PASSWORD
    url: str = ""

    @property
    def authorization(self):
        return "Basic " + base64.b64encode(f"{USER}:{self.password}".encode()).decode()

    def answer(self, path, authorization):
        self.requests.append(path)
        if self.outages:
            self.outages -= 1
            return 503, {}, b""
        if authorization != self.authorization:
            return 401, {"WWW-Authenticate": 'Basic realm="mirror"'}, b""
        if path.startswith("/debian"):
            return 302, {"Location": self.debian + path}, b""
        for wheel in self.wheels:
            if path == f"/simple/{wheel.name.partition('-')[0]}/":
                return 200, {"Content-Type": "text/html"}, f'<a href="/{wheel.name}">{wheel.name}</a>'.encode()
            if path == f"/{wheel.name}":
                return 200, {}, wheel.read_bytes()
        return 404, {}, b""

    @contextlib.contextmanager
    def running(self):
        mirror = self

        class Handler(http.server.BaseHTTPRequestHandler):
            def do_GET(self):
                status, headers, body = mirror.answer(self.path, self.headers["Authorization"])
                self.send_response(status)
                for name, value in (headers | {"Content-Length": len(body)}).items():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(body if self.command == "GET" else b"")

            do_HEAD = do_GET

            def log_message(self, *_):
                pass

        with _serving(http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler)) as server:
            self.url = f"http://{USER}:{self.password}@127.0.0.1:{server.server_port}"
            yield self


@contextlib.contextmanager
def registry(folder):
    """A real registry. Yields its address."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    config = folder / "registry.yml"
    config.write_text(
        f"version: 0.1\nhttp: {{addr: '127.0.0.1:{port}'}}\n"
        f"storage: {{filesystem: {{rootdirectory: '{folder}/store'}}}}\n"
    )

    def listening():
        with socket.socket() as client:
            return client.connect_ex(("127.0.0.1", port)) == 0

    with subprocess.Popen(
        ["docker-registry", "serve", config], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    ) as server:
        try:
            wait_for(listening, 30)
            yield f"127.0.0.1:{port}"
        finally:
            server.kill()


class Relay:
    """What a test can do to the way to the engine."""

    def __init__(self):
        self.is_cut = False
        self.silent_until = 0

    def cut(self):
        self.is_cut = True

    def stall(self, seconds):
        """Pass nothing on for a while. A request whose sender has gone by then is dropped."""
        self.silent_until = time.monotonic() + seconds


@contextlib.contextmanager
def relay(path, target):
    """A Unix socket that leads to another, until the block ends and cuts every connection."""
    control = Relay()

    class Handler(socketserver.BaseRequestHandler):
        def handle(self):
            with socket.socket(socket.AF_UNIX) as upstream, contextlib.suppress(ConnectionError):
                upstream.connect(target)
                other = {self.request: upstream, upstream: self.request}
                while not control.is_cut:
                    for end in select.select(list(other), [], [], 0.1)[0]:
                        data = end.recv(1 << 16)
                        if not data or not self.outlasts_the_silence():
                            return
                        other[end].sendall(data)

        def outlasts_the_silence(self):
            if time.monotonic() > control.silent_until:
                return True
            while time.monotonic() < control.silent_until and not control.is_cut:
                time.sleep(0.05)
            readable = select.select([self.request], [], [], 0)[0]
            return not readable or bool(self.request.recv(1, socket.MSG_PEEK))

    with _serving(socketserver.ThreadingUnixStreamServer(str(path), Handler)):
        try:
            yield control
        finally:
            control.cut()
