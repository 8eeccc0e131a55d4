"""Just enough of FlatBuffers and FlexBuffers, with every offset checked."""

import struct
from collections.abc import Iterator
from typing import Any


class DamagedError(Exception):
    pass


class Buffer:
    def __init__(self, data: memoryview) -> None:
        self.data = data
        # Offsets may point at the same bytes again and again, so a small file could ask for endless work.
        self._allowance = 4 * len(data) + 1024

    def span(self, start: int, length: int) -> memoryview:
        if start < 0 or start + length > len(self.data):
            raise DamagedError("it points beyond its end")
        return self.data[start : start + length]

    def numbers(self, code: str, start: int, count: int) -> tuple[Any, ...]:
        raw = self.span(start, count * struct.calcsize(f"<{code}"))
        self.spend(count)
        return struct.unpack(f"<{count}{code}", raw)

    def number(self, code: str, at: int) -> Any:
        return self.numbers(code, at, 1)[0]

    def spend(self, work: int) -> None:
        self._allowance -= work
        if self._allowance < 0:
            raise DamagedError("it refers to itself too often")


class Table:
    """Fields are asked for by slot. An absent one has its default."""

    def __init__(self, buffer: Buffer, at: int) -> None:
        self._buffer, self._at = buffer, at
        self._slots = at - buffer.number("i", at)
        self._count = buffer.number("H", self._slots) // 2 - 2

    @classmethod
    def root(cls, data: memoryview, identifier: bytes | None = None) -> "Table":
        buffer = Buffer(data)
        if identifier and buffer.span(4, 4) != identifier:
            raise DamagedError(f"it lacks the mark {identifier.decode()}")
        return cls(buffer, buffer.number("I", 0))

    def number(self, slot: int, code: str, default: int = 0) -> Any:
        at = self._field(slot)
        return default if at is None else self._buffer.number(code, at)

    def numbers(self, slot: int, code: str) -> tuple[Any, ...]:
        return self._buffer.numbers(code, *self._vector(self._target(slot)))

    def data(self, slot: int) -> memoryview:
        return self._buffer.span(*self._vector(self._target(slot)))

    def text(self, slot: int) -> str:
        raw = self.data(slot)
        self._buffer.spend(len(raw))
        return bytes(raw).decode(errors="replace")

    def table(self, slot: int) -> "Table | None":
        at = self._target(slot)
        return None if at is None else Table(self._buffer, at)

    def tables(self, slot: int) -> list["Table"]:
        return [Table(self._buffer, at) for at in self._items(slot)]

    def strings(self, slot: int) -> list[memoryview]:
        return [self._buffer.span(*self._vector(at)) for at in self._items(slot)]

    def _field(self, slot: int) -> int | None:
        offset = self._buffer.number("H", self._slots + 4 + 2 * slot) if slot < self._count else 0
        return self._at + offset if offset else None

    def _target(self, slot: int) -> int | None:
        at = self._field(slot)
        return None if at is None else at + self._buffer.number("I", at)

    def _vector(self, at: int | None) -> tuple[int, int]:
        return (0, 0) if at is None else (at + 4, self._buffer.number("I", at))

    def _items(self, slot: int) -> Iterator[int]:
        start, count = self._vector(self._target(slot))
        for position, offset in enumerate(self._buffer.numbers("I", start, count)):
            yield start + 4 * position + offset


UNSIGNED = {1: "B", 2: "H", 4: "I", 8: "Q"}
FLEX_STRING, FLEX_MAP = 5, 9


def flex_string(data: memoryview, key: bytes) -> memoryview:
    """The bytes of one string in a FlexBuffer whose root is a map."""
    buffer = Buffer(data)

    def unsigned(at: int, width: int) -> int:
        if width not in UNSIGNED:
            raise DamagedError("a FlexBuffer has a width that cannot be")
        return int(buffer.number(UNSIGNED[width], at))

    def followed(at: int, width: int) -> int:
        return at - unsigned(at, width)

    kind, root_width = buffer.numbers("B", len(data) - 2, 2)
    values, width = followed(len(data) - 2 - root_width, root_width), 1 << (kind & 3)
    count = unsigned(values - width, width) if kind >> 2 == FLEX_MAP else 0
    keys, key_width = followed(values - 3 * width, width), unsigned(values - 2 * width, width)
    for position in range(count):
        kind = unsigned(values + count * width + position, 1)
        name = buffer.span(followed(keys + position * key_width, key_width), len(key) + 1)
        if name == key + b"\0" and kind >> 2 == FLEX_STRING:
            start, length_width = followed(values + position * width, width), 1 << (kind & 3)
            return buffer.span(start, unsigned(start - length_width, length_width))
    raise DamagedError("an accelerated part holds no program")
