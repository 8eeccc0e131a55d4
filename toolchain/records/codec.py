"""Frozen dataclasses that become JSON and come back, checked against their annotations."""

import difflib
import importlib
import json
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import MISSING, Field, dataclass, field, fields
from pathlib import Path
from types import UnionType
from typing import Any, ClassVar, Literal, Self, Union, dataclass_transform, get_args, get_origin, get_type_hints

from toolchain.errors import BuildError

Files = Mapping[str, Path]
Json = Mapping[str, object]  # whose keys are not ours to know


_known_fields: dict[type, dict[str, tuple[Any, Field[object]]]] = {}


class RecordError(ValueError):
    """Says which field does not fit."""


class Symbol(str):
    """A `module:name`, imported only where it is used. In a request, it brings its module into the step's key."""

    @property
    def module(self) -> str:
        return self.partition(":")[0]

    def load(self) -> Any:
        return getattr(importlib.import_module(self.module), self.partition(":")[2])

    @classmethod
    def __get_pydantic_core_schema__(cls, _: object, schema_of: Callable[[type], object]) -> object:
        """For the published schemas."""
        return schema_of(str)


def unmistakable() -> Any:
    """The default, None, of a field whose name is close to many that are no misspelling of it."""
    return field(default=None, metadata={"unmistakable": True})


def null() -> Any:
    """The default of a field that is written even while it is None."""
    return field(default=None, metadata={"null": True})


@dataclass_transform(frozen_default=True)
class Record:
    """A field that defaults to None is left out while it is None. An unknown key is an error, unless the record has
    a field `extra`, whose keys stand beside the others.
    """

    FILE: ClassVar[str]
    __dataclass_fields__: ClassVar[dict[str, Field[object]]]

    def __init_subclass__(cls, file: str = "", kw_only: bool = False) -> None:
        # Generating the three methods below for each of some 150 classes would slow every start.
        dataclass(frozen=True, kw_only=kw_only, eq=False, repr=False)(cls)
        if file:
            cls.FILE = file

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Record) and type(other) is type(self) and self._values() == other._values()

    def __hash__(self) -> int:
        return hash(self._values())

    def __repr__(self) -> str:
        listed = ", ".join(f"{each.name}={getattr(self, each.name)!r}" for each in fields(self))
        return f"{type(self).__qualname__}({listed})"

    def _values(self) -> tuple[object, ...]:
        return tuple(getattr(self, each.name) for each in fields(self))

    @classmethod
    def from_json(cls, value: object) -> Self:
        if not isinstance(value, Mapping):
            raise RecordError(f"{value!r:.40} is not an object")
        known = fields_of(cls)
        given = {}
        extra = {key: each for key, each in value.items() if key not in known or key == "extra"}
        for key in extra:
            mistakable = {name for name, (_, about) in known.items() if "unmistakable" not in about.metadata}
            meant = difflib.get_close_matches(key.lower(), mistakable - value.keys() - {"extra"}, 1, cutoff=0.83)
            if meant or "extra" not in known:
                raise RecordError(f"`{key}` is unknown" + "".join(f", and may mean `{each}`" for each in meant))
        for name, (kind, about) in known.items():
            if name == "extra":
                given[name] = extra
            elif name in value:
                try:
                    given[name] = _decoded(kind, value[name])
                except RecordError as error:
                    raise RecordError(f"in `{name}`, {error}") from None
            elif about.default is about.default_factory is MISSING:
                raise RecordError(f"`{name}` is missing")
        return cls(**given)

    def to_json(self) -> dict[str, Any]:
        written = {
            name: encoded(value)
            for name, (_, about) in fields_of(type(self)).items()
            if (value := getattr(self, name)) is not None or about.default is not None or "null" in about.metadata
        }
        extra = written.pop("extra", {})
        return written | {key: value for key, value in extra.items() if key not in written}

    @classmethod
    def of(cls, *parts: "Record | None", **more: object) -> Self:
        """From the fields that it shares with these records."""
        shared = {name: value for part in filter(None, parts) for name, value in vars(part).items()}
        return cls(**{name: shared[name] for name in fields_of(cls) if name in shared} | more)

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            return cls.from_json(json.loads(path.read_bytes()))
        except ValueError as error:
            cure = "Correct the code that writes it."
            raise BuildError(f"{getattr(cls, 'FILE', path.name)} is not valid: {error}.", cure) from None

    @classmethod
    def load(cls, files: Files) -> Self:
        return cls.read(files[cls.FILE])

    @classmethod
    def find(cls, files: Files) -> Self | None:
        return cls.load(files) if cls.FILE in files else None

    def write(self, path: Path) -> None:
        path.write_text(json.dumps(self.to_json()) + "\n")

    def save(self, folder: Path) -> None:
        self.write(folder / self.FILE)


def fields_of(kind: type[Record]) -> dict[str, tuple[Any, Field[object]]]:
    if kind not in _known_fields:
        hints = get_type_hints(kind)
        _known_fields[kind] = {each.name: (hints[each.name], each) for each in fields(kind)}
    return _known_fields[kind]


def encoded(value: object) -> Any:
    if isinstance(value, Record):
        return value.to_json()
    if isinstance(value, list | tuple):
        return [encoded(each) for each in value]
    return {key: encoded(each) for key, each in value.items()} if isinstance(value, dict) else value


def _decoded(kind: Any, value: Any) -> Any:
    if type(value) is kind or kind in (object, Any) or (kind is float and type(value) is int):
        return value
    origin = get_origin(kind)
    arguments = get_args(kind)
    if origin in (Union, UnionType):
        if type(value) in arguments:
            return value
        *others, last = (each for each in arguments if each is not type(None))
        for each in others:
            with suppress(RecordError):
                return _decoded(each, value)
        return _decoded(last, value)
    if origin is Literal and value in arguments:
        return value
    if origin in (list, tuple) and isinstance(value, list | tuple):
        return origin(_decoded(arguments[0], each) for each in value)
    if origin in (dict, Mapping) and isinstance(value, dict):
        return {key: _decoded(arguments[1], each) for key, each in value.items()}
    if isinstance(kind, type) and issubclass(kind, Record):
        return kind.from_json(value)
    if kind in (Path, Symbol) and isinstance(value, str | Path):
        return kind(value)
    if isinstance(kind, type) and issubclass(kind, dict) and isinstance(value, dict):
        return kind(value)
    raise RecordError(f"{value!r:.40} is not {arguments if origin is Literal else getattr(kind, '__name__', kind)}")
