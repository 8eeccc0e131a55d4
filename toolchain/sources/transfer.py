"""Downloads one file over HTTP. It tries again where that can help, and resumes where the transfer broke off."""

import re
import time
from datetime import MAXYEAR
from email.utils import mktime_tz, parsedate_tz
from pathlib import Path

import httpx

from toolchain.addresses import without_secrets, without_secrets_in
from toolchain.engine.observer import Activity
from toolchain.errors import BuildError
from toolchain.version import VERSION

PAUSES = (0.5, 1, 3)  # seconds before each further try. They start afresh after a try that got further
LONGEST_PAUSE = 300
TIMEOUT = 60
WORTH_RETRYING = (408, 429, 500, 502, 503, 504)
HEADERS = {"user-agent": f"edgekiln/{VERSION}", "accept-encoding": "identity"}
CHECK_ADDRESS = "Check the address and the network."


class Transfer:
    """The download of one URL to one path."""

    def __init__(self, url: str, path: Path, activity: Activity) -> None:
        self._url = url
        self._path = path
        self._activity = activity
        self._version: str | None = None  # of what has come so far, if the server can go on from there

    def run(self) -> None:
        pauses = iter(PAUSES)
        furthest = 0
        with http_client() as client:
            while True:
                try:
                    return self._try(client)
                except (httpx.HTTPError, httpx.InvalidURL) as error:
                    if self._resumable_bytes > furthest:
                        pauses = iter(PAUSES)
                        furthest = self._resumable_bytes
                    self._wait_or_give_up(error, next(pauses, None))

    @property
    def _resumable_bytes(self) -> int:
        return self._path.stat().st_size if self._version else 0

    def _try(self, client: httpx.Client) -> None:
        start = self._resumable_bytes
        headers = dict(HEADERS)
        if start and self._version:
            headers["range"] = f"bytes={start}-"
            headers["if-range"] = self._version
        with client.stream("GET", self._url, headers=headers) as response:
            is_part = response.status_code == httpx.codes.PARTIAL_CONTENT
            fits = response.headers.get("content-range", "").startswith(f"bytes {start}-")
            if response.status_code == httpx.codes.REQUESTED_RANGE_NOT_SATISFIABLE or (is_part and not fits):
                self._version = None
                raise httpx.RemoteProtocolError("the server could not go on where the file broke off")
            response.raise_for_status()
            with self._path.open("ab" if is_part else "wb") as file:
                if not is_part:
                    self._version = _version_of(response)
                length = int(response.headers.get("content-length", 0))
                total = (file.tell() + length) / 1e6 if length else None
                for chunk in response.iter_bytes():
                    file.write(chunk)
                    self._activity.progress(f"downloading {self._path.name}, MB", file.tell() / 1e6, total)

    def _wait_or_give_up(self, error: Exception, pause: float | None) -> None:
        cure = CHECK_ADDRESS
        asked = 0.0
        if isinstance(error, httpx.HTTPStatusError):
            status = error.response.status_code
            asked = _retry_after(error.response)
            problem = f"the server answered {status} {error.response.reason_phrase}"
            hopeless = status not in WORTH_RETRYING or asked > LONGEST_PAUSE
            if asked:
                cure = f"It asks to wait {asked:,.0f} s."
        else:
            problem = without_secrets_in(str(error)).rstrip(".") or type(error).__name__
            hopeless = "CERTIFICATE" in problem or not isinstance(error, httpx.TransportError)
        if hopeless or pause is None:
            raise BuildError(f"{without_secrets(self._url)} could not be downloaded: {problem}.", cure) from None
        when = f" in {asked:.0f} s" if asked else ""
        self._activity.say(f"Trying {self._path.name} again{when}: {problem}")
        time.sleep(max(pause, asked))


def http_client() -> httpx.Client:
    """Returns a client that uses the proxy of the user's environment."""
    try:
        return httpx.Client(follow_redirects=True, timeout=TIMEOUT)
    except (ImportError, ValueError, httpx.InvalidURL):  # Their messages may hold the proxy's password.
        raise BuildError(
            "The proxy that all_proxy, https_proxy or http_proxy names cannot be used.",
            "Start its address with http://, https://, socks5:// or socks5h://.",
        ) from None


def _version_of(response: httpx.Response) -> str | None:
    """Returns the value for If-Range, which keeps two versions of a file from being joined."""
    if response.headers.get("content-encoding", "identity") != "identity":
        return None
    tag: str = response.headers.get("etag", "")
    is_strong = tag.startswith('"')
    return tag if is_strong else response.headers.get("last-modified")


def _retry_after(response: httpx.Response) -> float:
    """Returns the seconds that the server asks us to wait. It may give a count or a date."""
    text = response.headers.get("retry-after", "").strip()
    if re.fullmatch(r"[0-9]+(\.[0-9]+)?", text):
        return float(text)
    date = parsedate_tz(text)
    if date is None or date[0] > MAXYEAR:
        return 0.0
    return max(0.0, mktime_tz(date) - time.time())
