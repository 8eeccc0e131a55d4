"""A stand-in for adb's server and a board behind it, for the real adb client to talk to.

It is an old board, as Rockchip's are: a command's status is dropped, and its lines end in CR LF.
"""

import re
import socket
import socketserver
import struct
import subprocess
import threading
from contextlib import contextmanager, suppress
from pathlib import Path


class Handler(socketserver.StreamRequestHandler):
    def handle(self):
        with suppress(OSError):
            while (size := self.rfile.read(4)) and self.answer(self.rfile.read(int(size, 16)).decode()):
                pass

    def answer(self, request):
        """True if the connection goes on to the board."""
        server = self.server
        if request == "host:version":
            self.reply(b"OKAY", f"{server.version:04x}")
        elif request.startswith("host:connect:"):
            server.attached |= request.endswith(server.serial)
            self.reply(b"OKAY", "connected")
        elif request.startswith("shell:"):
            self.shell(request.removeprefix("shell:"))
        elif request == "sync:":
            self.sync()
        elif not server.attached or server.serial not in request:
            self.reply(b"FAIL", "device not found")
        elif request.endswith(":features"):
            self.reply(b"OKAY", "")
        else:
            self.wfile.write(b"OKAY" + (struct.pack("<q", 1) if request.startswith("host:tport") else b""))
            return True
        return False

    def reply(self, status, text):
        self.wfile.write(status + f"{len(text):04x}{text}".encode())

    def shell(self, script):
        self.wfile.write(b"OKAY")
        streams = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        with subprocess.Popen(["sh", "-c", script], env={"PATH": "/usr/bin:/bin"}, cwd="/", **streams) as process:
            self.server.shells.append((self.connection, process))
            for line in process.stdout:
                self.wfile.write(line.replace(b"\n", b"\r\n"))

    def sync(self):
        self.wfile.write(b"OKAY")
        while (header := self.rfile.read(8)) and header[:4] != b"QUIT":
            name = self.rfile.read(struct.unpack("<I", header[4:])[0]).decode()
            if header[:4] == b"STAT":
                found = Path(name).stat() if Path(name).exists() else None
                self.wfile.write(
                    b"STAT" + struct.pack("<III", *((found.st_mode, found.st_size, 1) if found else [0] * 3))
                )
            elif header[:4] == b"SEND":
                path = Path(name.rpartition(",")[0])
                path.parent.mkdir(parents=True, exist_ok=True)
                with path.open("wb") as file:
                    while (chunk := self.rfile.read(8))[:4] == b"DATA":
                        file.write(self.rfile.read(struct.unpack("<I", chunk[4:])[0]))
                self.wfile.write(b"OKAY" + bytes(4))
            else:
                with Path(name).open("rb") as file:
                    while data := file.read(2**16):
                        self.wfile.write(b"DATA" + struct.pack("<I", len(data)) + data)
                self.wfile.write(b"DONE" + bytes(4))


class Server(socketserver.ThreadingTCPServer):
    daemon_threads = True

    def __init__(self, serial):
        super().__init__(("127.0.0.1", 0), Handler)
        self.serial = serial
        self.attached = ":" not in serial
        self.shells = []
        self.socket_name = f"tcp:127.0.0.1:{self.server_address[1]}"
        # A client replaces a server of another version than its own.
        self.version = int(re.search(r"version 1\.0\.(\d+)", subprocess.check_output(["adb", "version"], text=True))[1])

    def unplug(self):
        self.attached = False
        for connection, process in self.shells:
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)
            process.stdin.close()


@contextmanager
def adb_server(serial):
    with Server(serial) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield server
        finally:
            server.unplug()
            server.shutdown()
