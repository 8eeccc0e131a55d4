"""Frozen dataclasses that cost little to define."""

from dataclasses import MISSING, Field, FrozenInstanceError, dataclass, fields
from typing import ClassVar, dataclass_transform


@dataclass_transform(frozen_default=True)
class Frozen:
    """A subclass behaves as a `@dataclass(frozen=True)` does, also in `replace` and `fields`.

    The decorator compiles six methods for each class, which would be a third of a build that has nothing to do.
    Subclasses share the methods here instead.
    """

    _FIELDS: ClassVar[tuple[Field[object], ...]]
    __dataclass_fields__: ClassVar[dict[str, Field[object]]]
    __match_args__: ClassVar[tuple[str, ...]]  # the fields that may be given by position

    def __init_subclass__(cls, kw_only: bool = False) -> None:
        docstring = cls.__doc__
        cls.__doc__ = cls.__name__  # or dataclasses would generate one
        dataclass(init=False, eq=False, repr=False, kw_only=kw_only)(cls)
        cls.__doc__ = docstring
        cls._FIELDS = fields(cls)

    def __init__(self, *positional: object, **named: object) -> None:
        kind = type(self)
        given = dict(zip(kind.__match_args__, positional, strict=False), **named)
        if len(given) != len(positional) + len(named):
            raise TypeError(f"{kind.__name__} was given a field twice, or too many by position")
        if unknown := given.keys() - kind.__dataclass_fields__.keys():
            raise TypeError(f"{kind.__name__} has no field `{min(unknown)}`")
        values = vars(self)
        for each in kind._FIELDS:
            if each.name in given:
                values[each.name] = given[each.name]
            elif each.default is not MISSING:
                values[each.name] = each.default
            elif each.default_factory is not MISSING:
                values[each.name] = each.default_factory()
            else:
                raise TypeError(f"{kind.__name__} needs `{each.name}`")

    def __setattr__(self, name: str, value: object) -> None:
        raise FrozenInstanceError(f"cannot assign to `{name}`")

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Frozen) and type(other) is type(self) and self._values() == other._values()

    def __hash__(self) -> int:
        return hash(self._values())

    def __repr__(self) -> str:
        listed = ", ".join(f"{each.name}={getattr(self, each.name)!r}" for each in self._FIELDS)
        return f"{type(self).__qualname__}({listed})"

    def _values(self) -> tuple[object, ...]:
        return tuple(getattr(self, each.name) for each in self._FIELDS)
