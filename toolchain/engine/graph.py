"""The vocabulary of a build: nodes that plan steps from the results of other nodes."""

from collections.abc import Callable, Generator, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, ParamSpec, Protocol, TypeAlias, TypeVar

from toolchain.engine.files import read_json, under
from toolchain.engine.observer import Activity
from toolchain.engine.step import Step as Step
from toolchain.engine.worker import NOT_REUSABLE
from toolchain.errors import BuildError
from toolchain.records.codec import Files
from toolchain.records.frozen import Frozen

P = ParamSpec("P")
T = TypeVar("T")

DIST = "dist/"  # what a step writes here appears in its node's folder under artifacts/
MODEL_FILES = (".onnx", ".tflite")


class ProjectPath(Frozen):
    """A path in a step's options, whose content is not in the key.

    The key has the path as the user wrote it, and the worker gets it joined to the project's root.
    """

    root: Path
    written: str

    def __fspath__(self) -> str:
        return str(self.root / self.written)


class Download(Protocol):
    """Files from the network. Their pins identify them, so no change of code fetches them again."""

    def pins(self) -> Mapping[str, str] | None:
        """Returns the SHA-256 of each file by name, once it is known."""

    def fetch(self, out: Path, activity: Activity) -> None:
        """Downloads the files, and checks or records their pins."""


class Result(Frozen):
    """A node's files by name. They may be read, and must never be written."""

    files: Files
    summary: str = ""
    warnings: tuple[str, ...] = ()
    private: frozenset[str] = frozenset()  # the files that may hold samples. `Node.with_private_marked` sets it

    @property
    def is_reusable(self) -> bool:
        """Says whether the result may be stored: not if its step may have read files outside its key."""
        return NOT_REUSABLE not in self.warnings

    def __getitem__(self, name: str) -> Path:
        return self.files[name]

    def json(self, name: str) -> Any:
        return read_json(self.files[name])

    def under(self, folder: str) -> dict[str, Path]:
        return under(self.files, folder)


def is_note(name: str) -> bool:
    """Says whether a result's file is one of the small ones that plans and reports read."""
    return name.endswith(".json") and "/" not in name


Work = Step | Download | Result  # a Result, when there is nothing to do but hand files on
# What a plan may be, if it learns only from results what else it needs. It yields nodes, and is sent each one's result.
# They need not be in the graph. It is run again from its start whenever it is consulted, so it should yield the same
# objects each time.
Asking = Generator["Node", Result, T]
# A plan that gives a node does that node's work, under its own name and in its own folder.
Planned: TypeAlias = "Work | Node | Asking[Work | Node]"
Plan = Callable[..., Planned]
Room = Callable[[Mapping["Node", Result | None]], int]  # from upstream's results, the bytes to be stored from here on
Need: TypeAlias = "Node | Mapping[Any, Node | None] | None"


@dataclass(frozen=True, init=False)
class TaskId:
    """A stage, and what it works on from the widest to the narrowest: `compile`, a target, a model, a chip."""

    stage: str
    path: tuple[str, ...]

    def __init__(self, stage: str, *path: str) -> None:
        vars(self).update(stage=stage, path=path)

    def __str__(self) -> str:
        return ":".join((self.stage, *self.path))

    @classmethod
    def parse(cls, text: str) -> "TaskId":
        """Parses a task's name as a person writes it, with colons."""
        return cls(*text.split(":"))

    def at(self, stage: str) -> "TaskId":
        """Returns the task that does another stage's work on the same thing."""
        return TaskId(stage, *self.path)

    @property
    def groups(self) -> list["TaskId"]:
        """The groups that hold this task: each proper prefix of its name, the stage alone first."""
        return [TaskId(self.stage, *self.path[:length]) for length in range(len(self.path))]


@dataclass(frozen=True, eq=False)
class Node:
    """One task of a build. Its plan is called with the results of its needs, and returns the work to do."""

    task: TaskId
    plan: Plan
    positional: tuple["Node | None", ...] = ()
    named: Mapping[str, Need] = field(default_factory=dict)
    after: tuple["Node", ...] = ()  # must succeed first, but are not read
    folder: str | None = None  # under artifacts/
    verdict: Callable[[Result], None] | None = None  # raises when a sound result is bad news
    preflight: bool = False  # a cheap check of the user's input, run before anything heavy
    tolerant: bool = False  # planned as long as one need succeeded, with None for the others
    scope: tuple[str, ...] = ()
    room: "Room | None" = None
    private: bool = False  # it brings the user's samples into the build
    fetches: bool = False  # it brings other files of the user's into the build, under their own names
    also_in: str | None = None  # another stage, whose groups hold it as they would hold a task of their own

    @cached_property
    def id(self) -> TaskId:
        return TaskId(*self.scope, self.task.stage, *self.task.path)

    @cached_property
    def name(self) -> str:
        return str(self.id)

    @cached_property
    def needs(self) -> tuple["Node", ...]:
        """The nodes whose results the plan is given."""
        nodes = list(self.positional)
        for need in self.named.values():
            if isinstance(need, Mapping):
                nodes.extend(need.values())
            else:
                nodes.append(need)
        return tuple(node for node in nodes if node is not None)

    @cached_property
    def upstream(self) -> tuple["Node", ...]:
        """The nodes that must be finished before this one is planned."""
        return (*self.after, *self.needs)

    @cached_property
    def sees_samples(self) -> bool:
        return self.private or any(need.sees_samples for need in self.needs)

    def with_private_marked(self, result: Result) -> Result:
        """Returns the result with each file marked as private from which a sample might be had.

        Any file may be such a one, unless its kind is known to hold none.
        """

        def is_private(name: str) -> bool:
            return self.private or not (is_note(name) or name.startswith(DIST) or name.endswith(MODEL_FILES))

        if not self.sees_samples:
            return result
        return replace(result, private=frozenset(filter(is_private, result.files)))

    def planned(self, results: Mapping["Node", Result | None]) -> Planned:
        """Calls the plan with the results of the node's needs."""

        def given(need: Need) -> object:
            if need is None:
                return None
            if isinstance(need, Mapping):
                return {key: given(each) for key, each in need.items()}
            return results[need]

        return self.plan(*map(given, self.positional), **{name: given(need) for name, need in self.named.items()})

    def worked_out(self, results: Mapping["Node", Result | None]) -> Asking[Work]:
        """Follows the plan to its work, and yields each further node whose result that takes."""
        work = self.planned(results)
        if isinstance(work, Generator):
            work = yield from work
        if isinstance(work, Node):
            work = yield from work_of(work)
        return work


def work_of(node: Node) -> Asking[Work]:
    """Asks for the results of a node's upstream, and returns the work that the node would do with them."""
    given = {}
    for earlier in node.upstream:
        given[earlier] = yield earlier
    return (yield from node.worked_out(given))


class Graph:
    """Nodes by name, each after all that it needs."""

    def __init__(self, parent: "Graph | None" = None, scope: tuple[str, ...] = ()) -> None:
        """Starts an empty graph.

        The nodes of a `scope` have it before their names, publish nothing, and wait for `adopt`.
        """
        self.nodes: dict[str, Node] = {}
        self.root: Graph = parent or self
        self._scope = scope

    def __iter__(self) -> Iterator[Node]:
        return iter(self.nodes.values())

    def get(self, task: TaskId) -> Node | None:
        return self.nodes.get(str(task))

    def node(
        self,
        task: TaskId,
        /,
        *positional: Node | None,
        after: tuple[Node, ...] = (),
        folder: str | None = None,
        verdict: Callable[[Result], None] | None = None,
        preflight: bool = False,
        tolerant: bool = False,
        room: Room | None = None,
        private: bool = False,
        fetches: bool = False,
        also_in: str | None = None,
        **needs: Need,
    ) -> Callable[[Plan], Node]:
        """Turns a plan into a node. Under each need's name, the plan gets its result, or None for None."""

        def add(plan: Plan) -> Node:
            name = str(task)
            if name in self.nodes:
                raise BuildError(f"Two tasks would be named {name}.", "Rename the model or the dataset.")
            self.nodes[name] = Node(
                task=task,
                plan=plan,
                positional=positional,
                named=needs,
                after=after,
                folder=None if self._scope else folder,
                verdict=verdict,
                preflight=preflight,
                tolerant=tolerant,
                scope=self._scope,
                room=room,
                private=private,
                fetches=fetches,
                also_in=also_in,
            )
            return self.nodes[name]

        return add

    def adopt(self, nodes: Iterable[Node]) -> None:
        """Adds nodes of another graph to this one, with all that they depend on."""
        for node in lineage(nodes):
            self.nodes.setdefault(node.name, node)

    def supersede(self, draft: Node, plan: Callable[[], Planned], *more: Node) -> Node:
        """Gives a node's name, folder and needs to a new node, whose plan may ask for the old one's result.

        The old one becomes a draft, which shares the task's log and publishes nothing. `more` are further needs.
        """
        node = replace(draft, plan=lambda *_: plan(), positional=(*draft.needs, *more), named={})
        del self.nodes[str(draft.task)]
        self.nodes[str(draft.task)] = node
        return node

    def aside(self) -> "Graph":
        """Returns a graph for nodes that only a plan will ask for. They are named as here, but are no tasks."""
        return Graph(self.root, self._scope)


def answered(asking: Asking[T], answer: Callable[[Node], Result]) -> T:
    """Runs a plan to its end, and sends it `answer(node)` for each node that it yields."""
    result = None
    while True:
        try:
            wanted = next(asking) if result is None else asking.send(result)
        except StopIteration as end:
            value: T = end.value
            return value
        result = answer(wanted)


def remembered(function: Callable[P, T]) -> Callable[P, T]:
    """Caches a function by the identity of its arguments, for planning that many nodes share."""
    known: dict[tuple[int, ...], tuple[T, object]] = {}

    def recall(*given: P.args, **named: P.kwargs) -> T:
        held = (*given, *named.values())  # holding the results keeps their ids from being used again
        slot = tuple(map(id, held))
        if slot not in known:
            known[slot] = function(*given, **named), held
        return known[slot][0]

    return recall


def warnings_in(results: Iterable[Result | None]) -> list[str]:
    """Returns the results' warnings, each once."""
    return list(dict.fromkeys(warning for result in results if result for warning in result.warnings))


def lineage(nodes: Iterable[Node], asked: Callable[[Node], Iterable[Node]] | None = None) -> list[Node]:
    """Returns the nodes and all that they depend on, each after its upstream.

    `asked` gives the nodes that a node's plan has yielded.
    """
    ordered: dict[Node, None] = {}

    def visit(node: Node) -> None:
        if node not in ordered:
            upstream = list(node.upstream)
            if asked:
                upstream += asked(node)
            for earlier in upstream:
                visit(earlier)
            ordered[node] = None

    for node in nodes:
        visit(node)
    return list(ordered)
