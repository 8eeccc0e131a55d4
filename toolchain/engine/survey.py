"""Works out what each node needs done, without doing any of it."""

import errno
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from toolchain.engine.files import shown
from toolchain.engine.graph import Download, Node, Result, Step, warnings_in
from toolchain.engine.keys import Ingredients, Keys, differences, explain, input_files
from toolchain.engine.store import Store
from toolchain.engine.view import View
from toolchain.errors import BuildError

# `none` is for a node that only hands files on.
Need = Literal["none", "fresh", "restore", "build", "wait", "fail"]


@dataclass(frozen=True)
class Assessment:
    need: Need
    reason: str = ""
    result: Result | None = None
    work: Step | Download | None = None
    ingredients: Ingredients | None = None
    inherited: bool = False  # nothing changed but the results of other nodes

    @property
    def key(self) -> str:
        return self.ingredients.key if self.ingredients else ""


class AbsentError(BuildError):
    """Files of the store are wanted that are not on this machine."""

    def __init__(self, blobs: Sequence[Path]) -> None:
        super().__init__(f"{shown(blobs[0])} is missing from the store, or damaged.", "Build again.")
        self.blobs = blobs


class Survey:
    def __init__(self, store: Store, view: View) -> None:
        self._store, self._view = store, view
        self._keys = Keys(view.digests, store.digest_of)
        self._forecasts: dict[Node, Assessment] = {}

    def assess(self, node: Node, given: Sequence[Result | None], *, afresh: bool = False) -> Assessment:
        """The node's state, given the results of its needs."""
        try:
            work = node.plan(*given)
        except FileNotFoundError as error:
            if isinstance(error.filename, str) and self._store.digest_of(Path(error.filename)):
                raise AbsentError([Path(error.filename)]) from None
            raise
        if isinstance(work, Result):
            return Assessment("none", result=work)
        if isinstance(work, Step):
            ingredients = self._keys.ingredients(work, afresh=afresh)
            result = self._store.get(ingredients.key, self._view.digests)
            comparable = not work.alone  # a timing is taken anew each time
        else:
            pins = work.pins() or {}
            ingredients = Ingredients({f"download {name}": digest for name, digest in pins.items()})
            result, comparable = self._download(ingredients.key, pins), bool(pins)

        receipt = self._view.receipts.get(node.name)
        need: Need = "restore" if result else "build"
        inherited = False
        if not comparable or not receipt:
            reason = "found in the store" if result else "first build"
        elif receipt.key != ingredients.key:
            changes = differences(self._view.receipts.ingredients(node.name), ingredients.spelled_out())
            own = self._own(changes, work)
            reason, inherited = explain(own or changes), not own
        elif result is None:
            reason = "its stored result is missing or damaged"
        elif damaged := self._view.damaged(node, result):
            reason = f"{damaged[0]} was missing or damaged"
        else:
            need, reason = "fresh", ""
        return Assessment(need, reason, result, work, ingredients, inherited)

    def forecast(self, node: Node) -> Assessment:
        """The node's state as far as the store can tell, running nothing upstream."""
        if node not in self._forecasts:
            self._forecasts[node] = self._forecast(node)
        return self._forecasts[node]

    def warnings_of(self, nodes: Iterable[Node]) -> list[str]:
        """Of their current results, whichever run made those."""
        return warnings_in(self.forecast(node).result for node in nodes)

    def settle(self, node: Node, assessment: Assessment) -> None:
        """Records what a build made of the node, for the forecasts of those after it."""
        self._forecasts[node] = assessment

    def _forecast(self, node: Node) -> Assessment:
        upstream = {earlier: self.forecast(earlier) for earlier in node.upstream}
        failed = [earlier for earlier, state in upstream.items() if state.need == "fail"]
        if failed and not (node.tolerant and len(failed) < len(upstream)):
            return Assessment("fail", f"needs {failed[0].name}, which fails")
        for earlier in filter(None, node.needs):
            if upstream[earlier].need in ("build", "wait"):
                return Assessment("wait", f"waits for {earlier.name}")
        try:
            state = self.assess(
                node, [upstream[need].result if need and need not in failed else None for need in node.needs]
            )
        except AbsentError:
            return Assessment("wait", "waits for a file from the shared cache")
        except (BuildError, OSError) as error:
            return Assessment("fail", describe(error))
        objection = objection_to(node, state.result)
        return Assessment("fail", objection, state.result) if objection else state

    def _download(self, key: str, pins: Mapping[str, str]) -> Result | None:
        """Its files may have come under another name, or be waiting in the shared cache."""
        files = self._store.blobs(pins, self._view.digests)
        return Result(files) if files else self._store.get(key, self._view.digests)

    def _own(self, changes: Mapping[str, str], work: Step | Download) -> dict[str, str]:
        """The changes that are not merely another step's new result."""
        paths = input_files(work) if isinstance(work, Step) else ()
        stored = {phrase for phrase, path in paths if self._store.digest_of(path)}
        return {phrase: text for phrase, text in changes.items() if phrase not in stored}


def objection_to(node: Node, result: Result | None) -> str:
    try:
        if result and node.verdict:
            node.verdict(result)
    except BuildError as error:
        return str(error)
    return ""


def describe(error: BuildError | OSError) -> str:
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
        where = f" at {shown(Path(error.filename))}" if isinstance(error.filename, str) else ""
        return (
            f"The disk is full{where}.\nFree some space, as with `edgekiln cache prune`. The next build resumes here."
        )
    if isinstance(error, OSError) and isinstance(error.filename, str):
        return f"{shown(Path(error.filename))}: {error.strerror}."
    return str(error)
