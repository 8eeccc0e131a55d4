"""Trims a shared cache while builds use it. It takes no lock: a build that misses a file runs that step itself."""

import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

from toolchain.engine.remote.entries import BLOBS, ENTRIES, Entry, blob_name
from toolchain.engine.remote.filesystem import Remote

GRACE = 86_400  # seconds for which a file without an entry may be part of an upload
REQUESTS = 16  # at a time


def shared_usage(remote: Remote) -> tuple[int, int]:
    """Returns the number of results in a shared cache, and their size in bytes."""
    return len(remote.listing(ENTRIES)), sum(size for size, _ in remote.listing(BLOBS).values())


def prune_shared(remote: Remote, *, max_bytes: float, max_age: float) -> None:
    """Drops the least recently used results until both limits hold."""
    blobs = remote.listing(BLOBS)
    entries = remote.listing(ENTRIES)
    now = time.time()
    sizes = Counter({name: size for name, (size, _) in blobs.items()})
    ages = {name: now - written for name, (_, written) in entries.items()}
    newest_first = sorted(ages, key=lambda name: ages[name])
    kept: set[str] = set()
    released = {name for name, (_, written) in blobs.items() if now - written > GRACE}
    dropped = []
    total = 0
    with ThreadPoolExecutor(REQUESTS) as pool:
        files_by_entry = pool.map(lambda name: _files_of(remote, name), newest_first)
        for name, files in zip(newest_first, files_by_entry, strict=True):
            more = sum(sizes[file] for file in files - kept)
            age_limit = max_age if files else GRACE
            if ages[name] > age_limit or total + more > max_bytes:
                dropped.append(name)
                released |= files
            else:
                kept |= files
                total += more
        list(pool.map(remote.remove, dropped))  # entries first, so that nobody is promised what is going
        list(pool.map(remote.remove, released - kept))


def _files_of(remote: Remote, name: str) -> set[str]:
    try:
        entry = Entry.decode(remote.read(name), name.rpartition("/")[2])
    except FileNotFoundError:
        return set()
    return set(map(blob_name, entry.files.values())) if entry else set()
