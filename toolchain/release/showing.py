"""Runs a variant and its float model on other images than the validation set's, by the same steps."""

from dataclasses import replace
from functools import cache

from toolchain.data.nodes import Data
from toolchain.engine.files import under
from toolchain.engine.graph import DIST, Need, Node, Result, Step, TaskId, lineage
from toolchain.errors import BuildError
from toolchain.records.artifact import RunInfo
from toolchain.records.contract import Contract
from toolchain.records.dataset import DatasetIndex
from toolchain.records.files import CLASS_NAMES, OUTPUTS, REFERENCE, TAIL, EvalFiles, FileSet, ModelFiles
from toolchain.records.reading import Decoding
from toolchain.release.nodes import ReleaseNodes
from toolchain.release.requests import Show
from toolchain.sources.environments import BASE
from toolchain.targets.base import Variant
from toolchain.validate.storing import DIGESTED

STAGE = "run"


def showing(variant: Variant, images: Data, release: ReleaseNodes, min_score: float) -> Node:
    """With answers.json and pictures/."""
    subject = variant.subject
    samples = images.add_samples(subject.name, subject.contract, images.whole)
    built, kept = (
        variant.compiled if variant.compiled in lineage([variant.outputs]) else None,
        [variant.compiled, variant.model],
    )

    def plan(run: Result, floats: Result, data: Result, model: Result, built: Result | None, **given: Result) -> Step:
        if OUTPUTS not in run.files:
            raise BuildError(f"Nothing here can run {variant.name}.", (RunInfo.find(run.files) or RunInfo()).note or "")
        index, files = DatasetIndex.load(given["indexed"].files), EvalFiles(data.files)
        if index.kind != "images" or not files.contract.picture:
            raise BuildError(f"{images.settings.source} is no image, or {subject.name} takes none.", "Name an image.")
        return Show(
            image={each.file: given["images"][each.file] for each in index.samples},
            index=given["indexed"][DatasetIndex.FILE],
            run=FileSet({**model.files, **(built.files if built else {}), **run.files}).only(OUTPUTS, TAIL),
            reference=ModelFiles(files.only(Contract.FILE, TAIL) | {REFERENCE: floats[OUTPUTS]}),
            decoding=Decoding.load(given["decoding"].files),
            code=under(files, files.CODE),
            labels=given["origin"].files.get(DIST + CLASS_NAMES),
            variant=variant.name,
            min_score=min_score,
        ).step(BASE)

    needs = {
        "run": _fed(variant.outputs, subject.validation.samples, samples, kept),
        "floats": _fed(subject.validation.reference, subject.validation.samples, samples, [subject.loaded]),
        "data": subject.validation.files,
        "model": variant.model,
        "built": built,
        "images": images.files,
        "indexed": images.whole.node,
        "decoding": release.decodings[subject.name],
        "origin": release.origins[subject.name],
    }
    return Node(TaskId(STAGE, subject.name, variant.name), plan, named=needs)


def _fed(last: Node, usual: Node, samples: Node, kept: list[Node]) -> Node:
    """A copy that reads `samples` in place of the `usual` ones. What is `kept` stays as it was built."""
    unchanged = set(lineage(kept)) - {usual}

    @cache
    def copy(node: Node) -> Node:
        if node is usual or node in unchanged or usual not in lineage([node]):
            return samples if node is usual else node
        positional = tuple(each and copy(each) for each in node.positional)
        named = {name: None if name == DIGESTED else copied(need) for name, need in node.named.items()}
        return replace(node, positional=positional, named=named, scope=(STAGE, *node.scope), folder=None, room=None)

    def copied(need: Need) -> Need:
        return (
            copy(need) if isinstance(need, Node) else need and {key: each and copy(each) for key, each in need.items()}
        )

    return copy(last)
