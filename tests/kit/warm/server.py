"""A fork server that keeps what its workers import. It runs in every toolchain."""

import os
import socket
import sys

from toolchain.engine.execution.forkserver import fork_worker, preload, receive

MODULES = "modules.txt"  # beside a worker's folder


def main():
    requests = socket.socket(fileno=int(sys.argv.pop()))
    tried = set()
    for descriptors in receive(requests):
        with os.fdopen(os.open(f"../{MODULES}", os.O_RDONLY, dir_fd=descriptors.folder)) as file:
            modules = file.read().split()
        preload([module for module in modules if module not in tried])
        tried.update(modules)
        fork_worker(requests, descriptors)
