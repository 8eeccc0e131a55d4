"""Installs locked conda packages. It runs by itself, in the one environment that has rattler.

Arguments: the lock, the channel's name or address, and the folder to fill.
"""

import asyncio
import json
import sys
import tempfile
from pathlib import Path

import rattler


def main(lock: Path, channel: str, prefix: Path) -> None:
    base = rattler.Channel(channel).base_url
    records = []
    for entry in json.loads(lock.read_text()):
        subdir, _, file = entry["file"].partition("/")
        name, version, build = file.removesuffix(".conda").removesuffix(".tar.bz2").rsplit("-", 2)
        sha256 = bytes.fromhex(entry["sha256"])
        package = rattler.PackageRecord(name, version, rattler.BuildString(build), 0, subdir, sha256=sha256)
        records.append(rattler.RepoDataRecord(package, file, base + entry["file"], base))
    with tempfile.TemporaryDirectory(dir=prefix.parent) as cache:
        asyncio.run(rattler.install(records, prefix, cache_dir=Path(cache), show_progress=False))


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2], Path(sys.argv[3]))
