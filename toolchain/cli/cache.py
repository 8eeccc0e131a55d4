"""`edgekiln cache`: the size of the store and the toolchains, and pruning."""

import argparse
import math
import re
import shutil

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
    days = max_age if max_age is not None else DEFAULT_DAYS if max_size is None else math.inf
    limits = {"max_bytes": math.inf if max_size is None else max_size, "max_age": days * DAY}
    if shared:
        _shared(limits if action == "prune" else None)
    else:
        _local(limits if action == "prune" else None, toolchains=toolchains, pictures=pictures)


def _local(limits: dict[str, float] | None, *, toolchains: bool, pictures: bool) -> None:
    store = Store(store_folder())
    current = {each.folder for each in known_toolchains() if not each.own_python}
    installed = {marker.parent for marker in environments_folder().glob(f"*/{READY}")}
    if limits:
        _, before = store.usage()
        store.prune(**limits, pictures=pictures, on_wait=lambda: print("Waiting for running builds to end"))
        print(f"Freed {(before - store.usage()[1]) / 1e6:,.1f} MB.")
        for folder in sorted(installed - current) if toolchains else ():
            (folder / READY).unlink()
            shutil.rmtree(folder)
            installed.remove(folder)
            print(f"Removed the toolchain {folder.name}.")

    results, size = store.usage()
    print(f"Store: {results:,} results, {size / 1e6:,.1f} MB in {store.folder}")
    unused = f", {len(installed - current)} of which this version does not use" if installed - current else ""
    print(f"Toolchains: {len(installed)} in {environments_folder()}{unused}")


def _shared(limits: dict[str, float] | None) -> None:
    if (remote := remote_cache()) is None:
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
            prune_shared(remote, **limits)
            before = size
            results, size = shared_usage(remote)
            print(f"Freed {(before - size) / 1e6:,.1f} MB.")
    except RemoteError as error:
        raise BuildError(
            f"The shared cache {remote.title} failed: {error}.", "Check its address and your credentials."
        ) from None
    print(f"Shared cache: {results:,} results, {size / 1e6:,.1f} MB in {remote.title}")


def parse_size(text: str) -> float:
    match = re.fullmatch(r"(\d+(?:\.\d+)?) ?([KMGT]?)(I?)B?", text.strip().upper())
    if match is None:
        raise argparse.ArgumentTypeError(f"{text!r} is not a size such as 500MB or 20GB")
    return float(match[1]) * math.pow(1024 if match[3] else 1000, " KMGT".index(match[2] or " "))


def parse_days(text: str) -> float:
    if not re.fullmatch(r"\d+(\.\d+)?d?", text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a number of days")
    return float(text.removesuffix("d"))
