import ssl
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import trustme


@contextmanager
def https_server(authority_file):
    """Serves `files` on 127.0.0.1. Each of `troubles`, a status or "cut", spoils one request."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            server.requests.append(self.path)
            trouble = server.troubles.pop(0) if server.troubles else None
            body = server.files.get(self.path, b"")
            status = 200 if body else 404
            headers = {"etag": f'"{hash(body)}"', **server.headers}
            if self.headers["range"] and self.headers["if-range"] in (None, headers["etag"]):
                start = int(self.headers["range"].removeprefix("bytes=").removesuffix("-"))
                server.resumed.append(start)
                headers["content-range"] = f"bytes {start}-{len(body) - 1}/{len(body)}"
                status = 206
                body = body[start:]
            self.send_response(trouble if isinstance(trouble, int) else status)
            for name, value in headers.items():
                self.send_header(name, value)
            self.send_header("content-length", str(len(body)))
            self.end_headers()
            if self.command == "GET":
                with suppress(OSError):  # a client may hang up on an error's body
                    self.wfile.write(body[: len(body) // 2] if trouble == "cut" else body)

        def do_HEAD(self):
            self.do_GET()

        def log_message(self, *_):
            pass

    authority = trustme.CA()
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(authority_file)
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    server.socket = context.wrap_socket(server.socket, server_side=True)
    server.files = {}
    server.troubles = []
    server.requests = []
    server.headers = {}
    server.resumed = []
    server.url = f"https://127.0.0.1:{server.server_port}"
    threading.Thread(target=server.serve_forever, daemon=True).start()
    try:
        yield server
    finally:
        server.shutdown()
        server.server_close()
