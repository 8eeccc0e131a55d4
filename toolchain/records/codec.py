"""Frozen dataclasses that become JSON and come back, checked against their annotations."""

import difflib
import importlib
import json
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import MISSING, field
from functools import cache, lru_cache, partial
from pathlib import Path
from types import NoneType, UnionType
from typing import (
    Any,
    ClassVar,
    Literal,
    NoReturn,
    Self,
    Union,
    get_args,
    get_origin,
    get_type_hints,
)

from toolchain.errors import BuildError
from toolchain.records.frozen import Frozen

Files = Mapping[str, Path]
Json = Mapping[str, object]  # whose keys are not ours to know
Decode = Callable[[Any], Any]  # from a value of JSON to that of a field. It raises a RecordError
MISSPELLING = 0.83  # how like a field's name an unknown key must be, to be taken for it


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
        """Describes a symbol as a string, in the published schemas."""
        return schema_of(str)


def unmistakable() -> Any:
    """Declares a field with the default None, whose name is close to many that are no misspelling of it."""
    return field(default=None, metadata={"unmistakable": True})


def null() -> Any:
    """Declares a field with the default None, which is written even while it is None."""
    return field(default=None, metadata={"null": True})


class Record(Frozen):
    """A frozen dataclass that can be written as JSON and read again.

    A field that defaults to None is left out while it is None. An unknown key is an error, unless the record has a
    field `extra`, whose keys stand beside the others.
    """

    FILE: ClassVar[str]

    def __init_subclass__(cls, file: str = "", kw_only: bool = False) -> None:
        super().__init_subclass__(kw_only=kw_only)
        if file:
            cls.FILE = file

    @classmethod
    @cache
    def field_types(cls) -> dict[str, Any]:
        hints = get_type_hints(cls)
        return {each.name: hints[each.name] for each in cls._FIELDS}

    @classmethod
    @cache
    def _decoders(cls) -> dict[str, Decode]:
        return {name: _decoder(annotation) for name, annotation in cls.field_types().items()}

    @classmethod
    def from_json(cls, value: object) -> Self:
        """Builds a record from JSON, or raises a RecordError that names the field that does not fit."""
        if not isinstance(value, Mapping):
            raise RecordError(f"{value!r:.40} is not an object")
        decoders = cls._decoders()
        extra = {key: each for key, each in value.items() if key not in decoders or key == "extra"}
        for key in extra:
            _check_extra_key(cls, key, beside=value)
        given = {}
        for each in cls._FIELDS:
            if each.name == "extra":
                given["extra"] = extra
            elif each.name in value:
                try:
                    given[each.name] = decoders[each.name](value[each.name])
                except RecordError as error:
                    raise RecordError(f"in `{each.name}`, {error}") from None
            elif each.default is MISSING and each.default_factory is MISSING:
                raise RecordError(f"`{each.name}` is missing")
        return cls(**given)

    def to_json(self) -> dict[str, Any]:
        written = {}
        for each in self._FIELDS:
            value = getattr(self, each.name)
            is_left_out = value is None and each.default is None and "null" not in each.metadata
            if not is_left_out:
                written[each.name] = encoded(value)
        extra = written.pop("extra", {})
        return written | {key: value for key, value in extra.items() if key not in written}

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            return cls._parsed(path.read_bytes())
        except ValueError as error:
            cure = "Correct the code that writes it."
            raise BuildError(f"{getattr(cls, 'FILE', path.name)} is not valid: {error}.", cure) from None

    @classmethod
    @lru_cache(maxsize=32)  # many plans read the same few files
    def _parsed(cls, content: bytes) -> Self:
        return cls.from_json(json.loads(content))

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


def encoded(value: object) -> Any:
    """Returns a value as JSON, with all the records in it."""
    if isinstance(value, Record):
        return value.to_json()
    if isinstance(value, list | tuple):
        return [encoded(each) for each in value]
    if isinstance(value, dict):
        return {key: encoded(each) for key, each in value.items()}
    return value


def _check_extra_key(kind: type[Record], key: str, *, beside: Mapping[str, object]) -> None:
    """Refuses a key that is no field, if it looks like a misspelt one or the record takes no others."""
    mistakable = {each.name for each in kind._FIELDS if "unmistakable" not in each.metadata}
    absent = mistakable - beside.keys() - {"extra"}
    meant = difflib.get_close_matches(key.lower(), absent, n=1, cutoff=MISSPELLING)
    if meant:
        raise RecordError(f"`{key}` is unknown, and may mean `{meant[0]}`")
    if "extra" not in kind.field_types():
        raise RecordError(f"`{key}` is unknown")


def _decoder(kind: Any) -> Decode:
    """Returns the function that checks and converts the values of an annotation."""
    origin = get_origin(kind)
    arguments = get_args(kind)
    if kind in (object, Any):
        return lambda value: value
    if origin in (Union, UnionType):
        return _union_decoder(arguments)
    if origin in (list, tuple):
        return _sequence_decoder(origin, _decoder(arguments[0]))
    if origin in (dict, Mapping):
        return _mapping_decoder(origin, _decoder(arguments[1]))
    if origin is Literal:
        return lambda value: value if value in arguments else _refuse(value, arguments)
    return partial(_decode_instance, kind)


def _union_decoder(options: tuple[Any, ...]) -> Decode:
    *others, last = (_decoder(each) for each in options if each is not NoneType)

    def decode(value: Any) -> Any:
        if type(value) in options:
            return value
        for each in others:
            with suppress(RecordError):
                return each(value)
        return last(value)

    return decode


def _sequence_decoder(kind: type, decode_item: Decode) -> Decode:
    def decode(value: Any) -> Any:
        if not isinstance(value, list | tuple):
            _refuse(value, kind.__name__)
        return kind(map(decode_item, value))

    return decode


def _mapping_decoder(kind: type, decode_item: Decode) -> Decode:
    def decode(value: Any) -> Any:
        if not isinstance(value, dict):
            _refuse(value, kind.__name__)
        return {key: decode_item(each) for key, each in value.items()}

    return decode


def _decode_instance(kind: Any, value: Any) -> Any:
    if type(value) is kind or (kind is float and type(value) is int):
        return value
    if isinstance(kind, type) and issubclass(kind, Record):
        return kind.from_json(value)
    if kind in (Path, Symbol) and isinstance(value, str | Path):
        return kind(value)
    if isinstance(kind, type) and issubclass(kind, dict) and isinstance(value, dict):
        return kind(value)
    return _refuse(value, getattr(kind, "__name__", kind))


def _refuse(value: object, wanted: object) -> NoReturn:
    raise RecordError(f"{value!r:.40} is not {wanted}")
