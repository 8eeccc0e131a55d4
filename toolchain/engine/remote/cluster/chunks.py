"""Moves files between machines in messages of a bounded size. A file goes by its hash."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

CHUNK_BYTES = 8 * 2**20

Chunk = Sequence[tuple[str, int, int]]  # for each piece: a hash, an offset and a length


def chunks(sizes: Mapping[str, int], room: int = CHUNK_BYTES) -> Iterator[Chunk]:
    """Divide files into chunks of at most `room` bytes. Small files share one, and a large file takes several."""
    pieces: list[tuple[str, int, int]] = []
    used = 0
    for sha256, size in sizes.items():
        for offset in range(0, size or 1, room):
            length = min(room, size - offset)
            if used + length > room:
                yield pieces
                pieces = []
                used = 0
            pieces.append((sha256, offset, length))
            used += length
    if pieces:
        yield pieces


def pack(chunk: Chunk, files: Mapping[str, Path]) -> list[bytes]:
    contents = []
    for sha256, offset, length in chunk:
        with files[sha256].open("rb") as file:
            file.seek(offset)
            contents.append(file.read(length))
    return contents


def unpack(chunk: Chunk, contents: Sequence[bytes], folder: Path) -> None:
    """Write a chunk's pieces to their files in `folder`. Chunks must come in order."""
    folder.mkdir(parents=True, exist_ok=True)
    for (sha256, offset, _), content in zip(chunk, contents, strict=True):
        with (folder / sha256).open("ab" if offset else "wb") as file:
            file.write(content)
