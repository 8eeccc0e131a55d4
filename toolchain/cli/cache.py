"""`edgekiln cache`: the size of the store and the toolchains, and pruning."""

import argparse
import math
import re
import shutil
from typing import NamedTuple

from toolchain.cli import Commands
from toolchain.engine.environments import READY
from toolchain.engine.paths import environments_folder, store_folder
from toolchain.engine.remote.cache import MODE, VARIABLE, is_writable, remote_cache
from toolchain.engine.remote.filesystem import WEB, RemoteError
from toolchain.engine.remote.pruning import prune_shared, shared_usage
from toolchain.engine.store.local import Store
from toolchain.errors import BuildError
from toolchain.project_graph import toolchains as known_toolchains

DAY = 86_400
DEFAULT_DAYS = 30


class Limits(NamedTuple):
    """What pruning leaves."""

    max_bytes: float
    max_age: float  # in seconds since a result's last use


def register(commands: Commands) -> None:
    command = commands.add_parser("cache", help="show the store's size, or prune it")
    command.add_argument("action", nargs="?", choices=("show", "prune"), default="show")
    command.add_argument("--max-size", type=parse_size, metavar="SIZE", help="such as 20GB; 0 empties the store")
    command.add_argument(
        "--max-age",
        type=parse_days,
        metavar="DAYS",
        help="since last use (default: 30, without a size)",
    )
    command.add_argument("--toolchains", action="store_true", help="also remove those that this version does not use")
    command.add_argument("--pictures", action="store_true", help="also remove every file that may hold a picture")
    command.add_argument("--shared", action="store_true", help=f"the cache that {VARIABLE} names, not the store")
    command.set_defaults(run=cache)


def cache(
    action: str, max_size: float | None, max_age: float | None, toolchains: bool, pictures: bool, shared: bool
) -> None:
    if action != "prune" and (max_size is not None or max_age is not None or toolchains or pictures):
        raise BuildError("These options are for pruning.", "Use `edgekiln cache prune`.")
    if shared and toolchains:
        raise BuildError("A shared cache holds no toolchains.", "Leave out --shared or --toolchains.")
    if shared and pictures:
        raise BuildError("--pictures is only for the store.", "To empty a shared cache, use --shared --max-size 0.")
    limits = _limits(max_size, max_age) if action == "prune" else None
    if shared:
        _shared(limits)
    else:
        _local(limits, toolchains=toolchains, pictures=pictures)


def _limits(max_bytes: float | None, max_days: float | None) -> Limits:
    if max_bytes is None and max_days is None:
        max_days = DEFAULT_DAYS
    return Limits(
        max_bytes=math.inf if max_bytes is None else max_bytes,
        max_age=math.inf if max_days is None else max_days * DAY,
    )


def _local(limits: Limits | None, *, toolchains: bool, pictures: bool) -> None:
    """Prunes the store if there are `limits`, and prints its size."""
    store = Store(store_folder())
    current = {each.folder for each in known_toolchains() if not each.own_python}
    installed = {marker.parent for marker in environments_folder().glob(f"*/{READY}")}
    if limits:
        _, before = store.usage()
        store.prune(
            max_bytes=limits.max_bytes,
            max_age=limits.max_age,
            pictures=pictures,
            on_wait=lambda: print("Waiting for running builds to end"),
        )
        _, after = store.usage()
        print(f"Freed {(before - after) / 1e6:,.1f} MB.")
    if toolchains:
        for folder in sorted(installed - current):
            (folder / READY).unlink()
            shutil.rmtree(folder)
            installed.remove(folder)
            print(f"Removed the toolchain {folder.name}.")

    results, size = store.usage()
    print(f"Store: {results:,} results, {size / 1e6:,.1f} MB in {store.folder}")
    unused = f", {len(installed - current)} of which this version does not use" if installed - current else ""
    print(f"Toolchains: {len(installed)} in {environments_folder()}{unused}")


def _shared(limits: Limits | None) -> None:
    """Prunes the shared cache if there are `limits`, and prints its size."""
    remote = remote_cache()
    if remote is None:
        raise BuildError(f"{VARIABLE} is not set.", "Set it to the shared cache's folder or address.")
    if remote.protocol in WEB:
        raise BuildError(
            f"{remote.title} cannot be listed over HTTP.", f"Set {VARIABLE} to the folder or bucket behind it."
        )
    if limits and not is_writable(remote):
        raise BuildError(f"{MODE} is read-only.", "Unset it to prune.")
    try:
        results, size = shared_usage(remote)
        if limits:
            prune_shared(remote, max_bytes=limits.max_bytes, max_age=limits.max_age)
            before = size
            results, size = shared_usage(remote)
            print(f"Freed {(before - size) / 1e6:,.1f} MB.")
    except RemoteError as error:
        raise BuildError(
            f"The shared cache {remote.title} failed: {error}.", "Check its address and your credentials."
        ) from None
    print(f"Shared cache: {results:,} results, {size / 1e6:,.1f} MB in {remote.title}")


def parse_size(text: str) -> float:
    """Returns the bytes of a size such as 500MB or 2GiB."""
    match = re.fullmatch(r"(\d+(?:\.\d+)?) ?([KMGT]?)(I?)B?", text.strip().upper())
    if match is None:
        raise argparse.ArgumentTypeError(f"{text!r} is not a size such as 500MB or 20GB")
    number, prefix, binary_mark = match.groups()
    base = 1024 if binary_mark else 1000
    return float(number) * math.pow(base, ["", "K", "M", "G", "T"].index(prefix))


def parse_days(text: str) -> float:
    if not re.fullmatch(r"\d+(\.\d+)?d?", text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a number of days")
    return float(text.removesuffix("d"))
