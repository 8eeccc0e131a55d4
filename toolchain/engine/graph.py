"""The vocabulary of a build: nodes that plan steps from the results of other nodes."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Protocol, TypeVar

from toolchain.engine.environments import Environment
from toolchain.engine.files import read_json, under
from toolchain.engine.observer import Activity
from toolchain.engine.tools import Tool
from toolchain.errors import BuildError

T = TypeVar("T")
Files = Mapping[str, Path]

DIST = "dist/"  # what a step writes here appears in its node's folder under artifacts/


@dataclass(frozen=True)
class ProjectPath:
    """An option that names a place, whose content does not count. The key has it as written, and the worker whole."""

    root: Path
    written: str

    def __fspath__(self) -> str:
        return str(self.root / self.written)


@dataclass(frozen=True)
class Step:
    """One call of `worker(out, **inputs, **options)` in a subprocess, where `out` is an empty folder."""

    worker: str  # module:function
    environment: Environment
    inputs: Mapping[str, Path | Files | None] = field(default_factory=dict)
    options: Mapping[str, Any] = field(default_factory=dict)
    tool: Tool | None = None  # the worker gets its `command` and its `version`
    device: str | None = None  # used by one step at a time, which gets the network and the user's session
    alone: bool = False  # it takes timings, so no other step runs meanwhile


class Download(Protocol):
    """Files from the network. Their pins identify them, so no change of code fetches them again."""

    def pins(self) -> Mapping[str, str] | None:
        """The SHA-256 of each file by name, once known."""

    def fetch(self, out: Path, activity: Activity) -> None:
        """Downloads the files, and checks or records their pins."""


@dataclass(frozen=True)
class Result:
    """Named files to read and never to write."""

    files: Files
    summary: str = ""
    warnings: tuple[str, ...] = ()

    def __getitem__(self, name: str) -> Path:
        return self.files[name]

    def json(self, name: str) -> Any:
        return read_json(self.files[name])

    def under(self, folder: str) -> dict[str, Path]:
        return under(self.files, folder)


# A plan gets the result of each need. It returns a Result when there is nothing to do but hand files on.
Plan = Callable[..., Step | Download | Result]


@dataclass(frozen=True, eq=False)
class Node:
    name: str
    plan: Plan
    needs: tuple["Node | None", ...] = ()
    after: tuple["Node", ...] = ()  # must succeed first, but are not read
    folder: str | None = None  # under artifacts/
    verdict: Callable[[Result], None] | None = None  # raises when a sound result is bad news
    preflight: bool = False  # a cheap check of the user's input, run before anything heavy
    tolerant: bool = False  # planned as long as one need succeeded, with None for the others

    @cached_property
    def upstream(self) -> tuple["Node", ...]:
        return (*self.after, *filter(None, self.needs))


class Graph:
    """Nodes by name, each after all that it needs."""

    def __init__(self) -> None:
        self.nodes: dict[str, Node] = {}

    def __iter__(self) -> Iterator[Node]:
        return iter(self.nodes.values())

    def node(self, name: str, *needs: Node | None, **traits: Any) -> Callable[[Plan], Node]:
        """Decorates a plan, and gives its node. For a need that is None, the plan gets None."""

        def add(plan: Plan) -> Node:
            if name in self.nodes:
                raise BuildError(f"Two tasks would be named {name}.", "Rename the model or the dataset.")
            self.nodes[name] = Node(name, plan, needs, **traits)
            return self.nodes[name]

        return add


def remembered(function: Callable[..., T]) -> Callable[..., T]:
    """For planning that many nodes share: gives the same object again for the very same results."""
    known: dict[tuple[int, ...], tuple[T, object]] = {}

    def recall(*given: Result | None) -> T:
        if (slot := tuple(map(id, given))) not in known:
            known[slot] = function(*given), given  # holding the results keeps their ids from being used again
        return known[slot][0]

    return recall


def warnings_in(results: Iterable[Result | None]) -> list[str]:
    return list(dict.fromkeys(warning for result in results if result for warning in result.warnings))


def lineage(nodes: Iterable[Node]) -> list[Node]:
    """The nodes and all that they stand on, each after its upstream."""
    ordered: dict[Node, None] = {}

    def visit(node: Node) -> None:
        if node not in ordered:
            for earlier in node.upstream:
                visit(earlier)
            ordered[node] = None

    for node in nodes:
        visit(node)
    return list(ordered)
