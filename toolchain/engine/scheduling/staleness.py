"""Works out what each node needs done, without doing any of it."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Literal

from toolchain.engine.files import display_path, error_text
from toolchain.engine.graph import Download, Graph, Node, Result, Step, Work, answered, lineage, warnings_in
from toolchain.engine.keys.parts import KeyParts, Keys, differences, explain_changes, input_files
from toolchain.engine.scheduling.machines import tool_version
from toolchain.engine.store.artifacts import ArtifactsFolder
from toolchain.engine.store.local import Store
from toolchain.errors import BuildError
from toolchain.records.frozen import Frozen

# `none` is for a node that only hands files on.
Action = Literal["none", "fresh", "restore", "build", "wait", "fail"]
Ask = Callable[[Node], Result]  # answers a plan that yields a node, or raises UnansweredError


class NodeState(Frozen):
    """What a node needs done, and why."""

    action: Action
    reason: str = ""
    result: Result | None = None
    work: Step | Download | None = None
    key_parts: KeyParts | None = None
    changed: bool = False  # its key differs from that of the task's last result, and `reason` says how
    inherited: bool = False  # nothing changed but the results of other nodes
    is_first: bool = False  # the task has no earlier result to compare with

    @property
    def key(self) -> str:
        return self.key_parts.key if self.key_parts else ""


class MissingFilesError(BuildError):
    """Files of the store are wanted that are not on this machine."""

    def __init__(self, blobs: Sequence[Path]) -> None:
        super().__init__(f"{display_path(blobs[0])} is missing from the store, or damaged.", "Build again.")
        self.blobs = blobs


class UnansweredError(Exception):
    """A plan has asked for a node that has no result."""

    def __init__(self, state: NodeState) -> None:
        self.state = state  # of the node that asked. It has the key of the step that is in the way


class Staleness:
    """Assesses nodes against the store and artifacts/, and remembers what it has found."""

    def __init__(self, store: Store, artifacts: ArtifactsFolder, graph: Graph | None = None) -> None:
        self._store = store
        self._artifacts = artifacts
        self._listed = graph.nodes if graph else {}
        self.unlisted: dict[str, Node] = {}  # the nodes that have been assessed, and are not in the graph
        self.keys = Keys(hashes=artifacts.hashes, stored_as=store.hash_of, version_of=tool_version)
        self._forecasts: dict[Node, NodeState] = {}
        self._asked: dict[Node, list[Node]] = {}

    def is_draft(self, node: Node) -> bool:
        """Says whether another node has this one's name, and with that the task's receipt and folder."""
        owner = self._listed.get(node.name) or self.unlisted.setdefault(node.name, node)
        return node is not owner

    def asked_by(self, node: Node) -> list[Node]:
        """Returns the nodes that a node's plan yielded when it was last assessed."""
        return self._asked.get(node, [])

    def assess(self, node: Node, results: Mapping[Node, Result | None], ask: Ask, *, afresh: bool = False) -> NodeState:
        """Returns a node's state, given the results of its needs."""
        is_draft = self.is_draft(node)
        try:
            work = self._work_of(node, results, ask)
        except FileNotFoundError as error:
            if isinstance(error.filename, str) and self._store.hash_of(Path(error.filename)):
                raise MissingFilesError([Path(error.filename)]) from None
            raise
        if isinstance(work, Result):
            return NodeState("none", result=work)
        if isinstance(work, Step):
            key_parts = self.keys.key_parts(work, afresh=afresh)
            result = self._store.get(key_parts.key, self._artifacts.hashes)
            comparable = not work.alone  # a timing is taken anew each time
        else:
            pins = work.pins() or {}
            key_parts = KeyParts({f"download {name}": sha256 for name, sha256 in pins.items()})
            result = self._download(key_parts.key, pins)
            comparable = bool(pins)
        if result:
            result = node.with_private_marked(result)
            if is_draft:
                return NodeState(action="fresh", result=result, work=work, key_parts=key_parts)

        receipt = self._artifacts.receipts.get(node.name)
        action: Action = "restore" if result else "build"
        changed = False
        inherited = False
        if not comparable or not receipt:
            reason = "found in the store" if result else "first build"
        elif receipt.key != key_parts.key:
            changes = differences(self._artifacts.receipts.key_parts(node.name), key_parts.spelled_out())
            own = self._own_changes(changes, work)
            reason = explain_changes(own or changes)
            changed = True
            inherited = not own
        elif result is None:
            reason = "its stored result is missing or damaged"
        elif damaged := self._artifacts.damaged(node, result):
            reason = f"{damaged[0]} was missing or damaged"
        else:
            action = "fresh"
            reason = ""
        return NodeState(
            action=action,
            reason=reason,
            result=result,
            work=work,
            key_parts=key_parts,
            changed=changed,
            inherited=inherited,
            is_first=not (comparable and receipt),
        )

    def forecast(self, node: Node) -> NodeState:
        """Returns a node's state as far as the store can tell, without running anything upstream."""
        if node not in self._forecasts:
            self._forecasts[node] = self._forecast(node)
        return self._forecasts[node]

    def warnings_of(self, nodes: Iterable[Node]) -> list[str]:
        """Returns the warnings of the nodes' current results, whichever run made those."""
        return warnings_in(self.forecast(node).result for node in nodes)

    def settle(self, node: Node, state: NodeState) -> None:
        """Records what a build made of the node, for the forecasts of those after it."""
        self._forecasts[node] = state

    def _work_of(self, node: Node, results: Mapping[Node, Result | None], ask: Ask) -> Work:
        asked: list[Node] = []
        self._asked[node] = asked

        def answer(wanted: Node) -> Result:
            # Only a node's declared needs mark its files as private, so it may not get at samples in another way.
            if wanted.sees_samples and not node.sees_samples:
                raise BuildError(
                    f"{node.name} asks for {wanted.name}, which stands on samples, and it needs none itself.",
                    "Add those samples to its needs.",
                )
            asked.append(wanted)
            return ask(wanted)

        return answered(node.worked_out(results), answer)

    def _from_the_store(self, wanted: Node) -> Result:
        """Returns the stored result of a node that a plan has asked for, or raises UnansweredError."""
        state = self.forecast(wanted)
        if state.result and state.action != "fail":
            return state.result
        unmade = (each for each in lineage([wanted]) if self.forecast(each).action in ("build", "wait", "fail"))
        first = next(unmade)
        cause = self.forecast(first)
        if cause.action == "fail":
            raise UnansweredError(NodeState("fail", cause.reason))
        raise UnansweredError(NodeState("wait", f"waits for {first.name}", key_parts=cause.key_parts))

    def _forecast(self, node: Node) -> NodeState:
        upstream = {earlier: self.forecast(earlier) for earlier in node.upstream}
        failed = [earlier for earlier, state in upstream.items() if state.action == "fail"]
        can_go_on = node.tolerant and len(failed) < len(upstream)
        if failed and not can_go_on:
            return NodeState("fail", f"needs {failed[0].name}, which fails")
        for earlier in node.needs:
            if upstream[earlier].action in ("build", "wait"):
                return NodeState("wait", f"waits for {earlier.name}")
        given = {need: None if need in failed else upstream[need].result for need in node.needs}
        try:
            state = self.assess(node, given, self._from_the_store)
        except UnansweredError as unanswered:
            return unanswered.state
        except MissingFilesError:
            return NodeState("wait", "waits for a file from the shared cache")
        except (BuildError, OSError) as error:
            return NodeState("fail", error_text(error))
        return with_verdict(node, state)

    def _download(self, key: str, pins: Mapping[str, str]) -> Result | None:
        """Finds a download in the store. Its files may have come under another name, or be in the shared cache."""
        files = self._store.blobs(pins, self._artifacts.hashes)
        return Result(files) if files else self._store.get(key, self._artifacts.hashes)

    def _own_changes(self, changes: Mapping[str, str], work: Step | Download) -> dict[str, str]:
        """Returns the changes that are not merely another step's new result."""
        paths = input_files(work) if isinstance(work, Step) else ()
        stored = {phrase for phrase, path in paths if self._store.hash_of(path)}
        return {phrase: text for phrase, text in changes.items() if phrase not in stored}


def with_verdict(node: Node, state: NodeState) -> NodeState:
    """Returns the state, or a failed one if the node's verdict rejects its result."""
    try:
        if state.result and node.verdict:
            node.verdict(state.result)
    except BuildError as error:
        return NodeState(action="fail", reason=str(error), result=state.result)
    return state
