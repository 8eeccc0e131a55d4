"""Files behind an fsspec address, which may be slow, silent or gone."""

import logging
import os
import re
import threading
import time
import uuid
from collections.abc import Callable
from concurrent.futures import wait
from contextlib import suppress
from datetime import datetime
from http import HTTPStatus
from pathlib import Path
from typing import Any, BinaryIO, TypeVar
from urllib.parse import unquote

from toolchain.addresses import without_secrets, without_secrets_in
from toolchain.engine.remote.extras import install_extra
from toolchain.engine.remote.threads import in_background

T = TypeVar("T")

PATIENCE = 10  # seconds without a sign of life
CHUNK = 8 * 2**20
SLOWEST = 500_000  # bytes a second, where progress is heard of only after a whole chunk
WEB = ("http", "https")
OPTIONS: dict[str, dict[str, Any]] = {
    "s3": {"max_concurrency": 1, "use_listings_cache": False, "config_kwargs": {"retries": {"max_attempts": 2}}},
    **{protocol: {"client_kwargs": {"trust_env": True}} for protocol in WEB},
}


class RemoteError(Exception):
    """Any trouble but a missing file. Its text holds no secret."""


class Remote:
    """Reads and writes the files at an address, and connects at first use.

    Its methods may be called from several threads, and none waits long in silence.
    """

    def __init__(self, address: str) -> None:
        self._address = address if "://" in address else str(Path(address).expanduser().absolute())
        self.protocol = address.partition("://")[0] if "://" in address else "file"
        self.title = without_secrets(self._address).rstrip("/")
        self._connection: tuple[Any, str] | None = None
        self._mutex = threading.Lock()
        self._heard = 0.0
        self._closed = False

    def read(self, name: str) -> bytes:
        return self._call(lambda system, path: bytes(system.cat_file(path)), name)

    def size(self, name: str) -> int | None:
        with suppress(FileNotFoundError):
            return self._call(lambda system, path: int(system.info(path)["size"]), name)
        return None

    def download(self, name: str, file: Path) -> None:
        def transfer(system: Any, path: str) -> None:
            if system.async_impl:
                system.get_file(path, str(file), callback=self._listener())
                return
            with system.open(path, "rb") as source, file.open("wb") as target:
                self._copy(source, target)

        self._call(transfer, name)

    def upload(self, name: str, file: Path) -> None:
        """Uploads a file, which appears whole or not at all."""

        def transfer(system: Any, path: str) -> None:
            if system.async_impl:  # an object store
                chunks = {"chunksize": CHUNK} if self.protocol == "s3" else {}
                system.put_file(str(file), path, callback=self._listener(), **chunks)
                return
            system.makedirs(path.rpartition("/")[0], exist_ok=True)
            part = f"{path}.{uuid.uuid4().hex}.part"
            try:
                with file.open("rb") as source, system.open(part, "wb") as target:
                    self._copy(source, target)
                system.mv(part, path)
            except Exception:
                with suppress(Exception):
                    system.rm_file(part)
                raise

        try:
            self._call(transfer, name, PATIENCE + min(file.stat().st_size, 2 * CHUNK) / SLOWEST)
        except FileNotFoundError as error:  # such as a bucket
            raise self._error(error) from None

    def listing(self, folder: str) -> dict[str, tuple[int, float]]:
        """Returns the size and the time of writing of every file below a folder."""

        def find(system: Any, path: str) -> dict[str, tuple[int, float]]:
            found = system.find(path, detail=True).items()
            return {folder + name.removeprefix(path): (about["size"], _written(about)) for name, about in found}

        return self._call(find, folder, patience=600)

    def remove(self, name: str) -> None:
        with suppress(FileNotFoundError):
            self._call(lambda system, path: system.rm_file(path), name)

    def close(self) -> None:
        """Gives up all that is under way."""
        self._closed = True

    def _call(self, action: Callable[[Any, str], T], name: str, patience: float = PATIENCE) -> T:
        """Calls `action` with the file system and a name's full path. It gives up after `patience` silent seconds."""
        system, root = self._connect()
        started = time.monotonic()
        path = self._path_of(name, root)
        outcome = in_background(lambda: action(system, path))
        while not wait([outcome], 0.2).done:
            if self._closed:
                raise RemoteError("the build was interrupted")
            # On a full line one transfer may starve another, so any sign of life counts.
            if time.monotonic() - max(started, self._heard) > patience:
                raise RemoteError(f"it gave no answer for {patience:.0f} s")
        error = outcome.exception()
        if self.protocol in WEB and getattr(error, "status", None) == HTTPStatus.FORBIDDEN:
            raise FileNotFoundError(name)  # as S3 answers a miss, where it may not be listed
        if error and not isinstance(error, FileNotFoundError):
            raise self._error(error) from None
        self._hear()
        return outcome.result()

    def _path_of(self, name: str, root: str) -> str:
        """Joins a name to the cache's root. The query of a web address stays at the end."""
        if self.protocol in WEB:
            folder, mark, query = root.partition("?")
            return f"{folder.rstrip('/')}/{name}{mark}{query}"
        return f"{root.rstrip('/')}/{name}"

    def _connect(self) -> tuple[Any, str]:
        with self._mutex:
            if self._connection is None:
                logging.getLogger("asyncio").setLevel(logging.CRITICAL)  # it would print each broken connection
                try:
                    import fsspec  # a build with nothing to do never needs it

                    self._connection = fsspec.url_to_fs(self._address, **OPTIONS.get(self.protocol, {}))
                except ImportError as error:
                    if self.protocol == "s3" or self.protocol in WEB:
                        extra = "s3" if self.protocol == "s3" else "http"
                        raise RemoteError(f"a package is missing. {install_extra(extra)}") from None
                    raise self._error(error) from None
                except Exception as error:
                    raise self._error(error) from None
            return self._connection

    def _copy(self, source: BinaryIO, target: BinaryIO) -> None:
        while chunk := source.read(2**20):
            target.write(chunk)
            self._hear()

    def _listener(self) -> Any:
        from fsspec.callbacks import Callback

        return Callback(hooks={"hear": self._hear})

    def _hear(self, *_: object) -> None:
        self._heard = time.monotonic()

    def _error(self, error: BaseException) -> RemoteError:
        """Turns a library's error into one without secrets, since libraries quote addresses and keys."""
        secrets: set[str] = set()
        for login, query in re.findall(r"(?<=://)(.*)@|\?(.*)", self._address):
            for part in (login, query):
                password = part.rpartition(":")[2]
                secrets |= {part, password, unquote(part)}
        secrets |= {value for name, value in os.environ.items() if re.search("KEY|SECRET|TOKEN|PASSWORD", name)}
        text = without_secrets_in(" ".join(str(error).split()) or type(error).__name__)
        for secret in sorted(secrets, key=len, reverse=True):
            if len(secret) > 3:
                text = text.replace(secret, "***")
        return RemoteError(text[:300].rstrip("."))


def _written(about: dict[str, Any]) -> float:
    """Returns when a file was written.

    Each kind of file system has its own word for that. Where none is known, the file counts as new.
    """
    for word in ("mtime", "LastModified", "last_modified"):
        if when := about.get(word):
            return when.timestamp() if isinstance(when, datetime) else float(when)
    return time.time()
