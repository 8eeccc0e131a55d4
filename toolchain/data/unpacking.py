from collections.abc import Mapping
from pathlib import Path

from toolchain.sources.archives import unpack


def unpack_dataset(out: Path, archive: Mapping[str, Path], member: str | None) -> str:
    ((name, path),) = archive.items()
    unpack(path, name, out, member)
    return f"{sum(each.is_file() for each in out.rglob('*')):,} files"
