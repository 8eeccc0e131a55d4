"""One call of a worker, and its arguments as one typed value that mypy checks at both ends."""

import importlib.util
from collections.abc import Iterator, Mapping
from dataclasses import field
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, dataclass_transform, get_args

from toolchain.records.codec import Files, Record, Symbol, encoded
from toolchain.records.files import FileSet
from toolchain.records.frozen import Frozen

if TYPE_CHECKING:  # every worker imports this module, and needs neither
    from toolchain.engine.environments import Environment
    from toolchain.engine.tools import Tool


class Step(Frozen, kw_only=True):
    """One call of `worker(out, request)` in a subprocess, where `out` is an empty folder. `Request.step` makes it."""

    worker: str  # module:function
    request: str  # module:class, which is made again from `inputs` and `options`
    environment: "Environment"
    inputs: Mapping[str, Path | Files | None] = field(default_factory=dict)
    options: Mapping[str, Any] = field(default_factory=dict)
    tool: "Tool | None" = None  # the worker gets its `command` and its `version`
    device: str | None = None  # used by one step at a time, which gets the network and the user's session
    alone: bool = False  # it takes timings, so no other step runs meanwhile
    modules: tuple[str, ...] = ()  # that the worker imports by name
    resident: tuple[str, ...] = ("model",)  # the inputs that it holds in memory. Others are streamed

    @property
    def code(self) -> tuple[str, ...]:
        """The modules from which all the code in the step's key is found."""
        return self.worker.partition(":")[0], *self.modules


@dataclass_transform(frozen_default=True, kw_only_default=True)
class Request(Record):
    """Holds a worker's arguments. Fields with a Path or files are the step's inputs, and the others its options."""

    WORKER: ClassVar[str]

    def __init_subclass__(cls, worker: str = "") -> None:
        """Binds the request to its worker, a `module:function` that takes `out` and the request.

        A leading dot stands for the request's package.
        """
        super().__init_subclass__(kw_only=True)
        cls.WORKER = importlib.util.resolve_name(worker, cls.__module__.rpartition(".")[0])

    def step(
        self, environment: "Environment", *, tool: "Tool | None" = None, device: str | None = None, alone: bool = False
    ) -> Step:
        """Returns the step that calls the worker with this request. `Step` explains the options."""
        kinds = self.field_types()
        inputs = {name: value for name, value in vars(self).items() if _holds_files(kinds[name])}
        options = {name: encoded(value) for name, value in vars(self).items() if name not in inputs}
        own = Symbol(f"{type(self).__module__}:{type(self).__name__}")
        modules = dict.fromkeys(each.module for each in _symbols([own, options]))
        return Step(
            worker=self.WORKER,
            request=own,
            environment=environment,
            inputs=inputs,
            options=options,
            tool=tool,
            device=device,
            alone=alone,
            modules=tuple(modules),
        )


class ToolRequest(Request):
    """Holds the arguments of a step with a `tool`. The machine that runs the step fills in these two fields."""

    command: tuple[str, ...] = ()
    version: str = ""


@cache
def _holds_files(kind: object) -> bool:
    """Says whether a field with this annotation is an input of its step. It may be a union."""
    for option in (kind, *get_args(kind)):
        is_file_set = FileSet in getattr(option, "__mro__", ())
        if is_file_set or option in (Path, Files):
            return True
    return False


def _symbols(value: object) -> Iterator[Symbol]:
    if isinstance(value, Symbol):
        yield value
    elif isinstance(value, dict):
        yield from _symbols(list(value.values()))
    elif isinstance(value, list):
        for each in value:
            yield from _symbols(each)
