"""Holds a packed bundle to its gate, on a few validation samples: the same inputs, outputs and answers."""

from collections.abc import Mapping
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from toolchain.board.answers import Answer, Scene
from toolchain.board.arrays import Array, Tensors
from toolchain.board.decoding import Settings
from toolchain.board.frames import as_frame
from toolchain.board.interpreter import SHOWN
from toolchain.board.placement import NO_PICTURE
from toolchain.board.text import Padding
from toolchain.data.workers.pieces import Pieces
from toolchain.data.workers.token_entries import token_entries
from toolchain.engine.files import read_json, under
from toolchain.errors import BuildError
from toolchain.kinds.workers.finals import Finals
from toolchain.kinds.workers.reader import OutputReader, reader_for
from toolchain.onnx_graph.runtime import run_tail
from toolchain.records.codec import Files
from toolchain.records.contract import Contract, Input
from toolchain.records.files import OUTPUTS, EvalFiles
from toolchain.records.manifest import BundledModel
from toolchain.release.contents import MANIFEST
from toolchain.release.requests import Pack
from toolchain.release.sample_kinds import picture_kinds
from toolchain.release.workers.packed_cases import LOADER_SLACK, cases_of, index_of, largest_difference
from toolchain.release.workers.packed_run import NOT_RELEASED, cure_for, observe
from toolchain.release.workers.packed_script import Observation, SeenStep, Trial

CLOSE = 1e-3  # numpy and onnxruntime round a tail differently
SAME_INPUT = 1e-4  # of an input's largest value. The gate's may have been made on another CPU
STRAY_PIXELS = 1e-4  # the share of a mask's pixels whose logit is so near 0 that rounding decides


def check_packed(bundle: Path, entries: list[BundledModel], request: Pack) -> None:
    """Refuses an unpacked bundle whose predict.py feeds, runs or reads a model otherwise than its gate did."""
    written = {each["name"]: each for each in read_json(bundle / MANIFEST)["models"]}
    facts = {each.name: under(request.facts, f"{each.name}/") for each in entries}
    trials = [
        Trial(
            entry=written[each.name],
            predicts=True,
            runs=request.models[each.name].runs_here and OUTPUTS in facts[each.name],
            cases=cases_of(each, facts[each.name], bundle),
        )
        for each in entries
    ]
    for entry, trial, observations in zip(entries, trials, observe(bundle, trials), strict=True):
        own = facts[entry.name]
        _check_inputs(trial, observations, own)
        reader = reader_for(Contract.load(own), under(own, EvalFiles.CODE), request.models[entry.name].reading)
        tail = bundle / entry.host_tail if entry.host_tail else None
        _check_answers(trial, observations, entry=entry, reader=reader, tail=tail)


def _check_inputs(trial: Trial, observations: list[Observation], facts: Files) -> None:
    """Holds what predict.py makes of a sample's files to what the gate fed."""
    name = trial["entry"]["name"]
    contract = Contract.load(facts)
    pixel_slack = 0 if picture_kinds(index_of(facts), contract) == {"images"} else LOADER_SLACK
    for case, seen in zip(trial["cases"], observations, strict=True):
        if seen["fed"] is None:
            continue
        if len(seen["fed"]) != len(case["steps"]):
            problem = f"For {case['title']}, predict.py runs {name} in another number of steps than the gate did."
            raise BuildError(problem, cure_for(trial))
        for spec in contract.inputs:
            if spec.state:
                continue
            ours = np.stack([run[spec.name] for runs in seen["fed"] for run in runs])
            theirs = np.stack([run[spec.name] for step in case["steps"] for run in step["fed"]])
            if spec.picture and (difference := largest_difference(ours, theirs)) > pixel_slack:
                raise BuildError(
                    f"For {case['title']}, predict.py gives {name} other pixels than the gate did: they differ by up "
                    f"to {difference} of 255.",
                    f"{NOT_RELEASED} If it is a 16-bit file, give all the model's datasets their `bits`.",
                )
            if not spec.picture and not _are_same_values(ours, theirs, spec):
                problem = f"For {case['title']}, predict.py gives {name} another {spec.name!r} than the gate did."
                raise BuildError(problem, cure_for(trial))


def _are_same_values(ours: Array, theirs: Array, spec: Input) -> bool:
    if ours.shape != theirs.shape:
        return False
    ours = ours.astype(spec.dtype)
    if ours.dtype.kind != "f":
        return bool(np.array_equal(ours, theirs))
    return bool(np.allclose(ours, theirs, rtol=0, atol=SAME_INPUT * np.abs(theirs).max(initial=0), equal_nan=True))


def _check_answers(
    trial: Trial, observations: list[Observation], *, entry: BundledModel, reader: OutputReader, tail: Path | None
) -> None:
    """Holds the bundle's tail and answers to the gate's.

    The gate's decoder reads what the bundle's tail gave, so that no rounding there can turn a threshold.
    """
    answered = [
        (case, step, seen)
        for case, observation in zip(trial["cases"], observations, strict=True)
        for step, seen in zip(case["steps"], observation["steps"], strict=False)
    ]
    finals = run_tail(tail, [run for _, step, _ in answered for run in step["outputs"] or ()])
    padding = Padding(token_entries(reader.contract.inputs))
    for case, step, seen in answered:
        outputs = step["outputs"] or []
        theirs = [dict(each) for each in islice(finals, len(outputs))]
        if not are_alike(seen["finals"], theirs):
            problem = (
                f"For {case['title']}, the tail of {entry.name} gives other values in predict.py than in the gate."
            )
            raise BuildError(problem, cure_for(trial))
        runs = [{name: each[name] for name in theirs[0]} for each in seen["finals"]]
        runs = [padding.cut_from(each, step["fed"][0]) for each in runs]
        if tail:
            pairs = zip(runs, outputs, strict=True)
            runs = [Finals(each, given=given, tail=tail.read_bytes()) for each, given in pairs]
        ours = Pieces(runs, case["size"]) if case["size"] else runs[0]
        if not are_alike(seen["answers"], _gates_answers(ours, seen, entry, reader)):
            problem = f"For {case['title']}, predict.py gives other answers of {entry.name} than the gate judged."
            raise BuildError(problem, cure_for(trial))


def _gates_answers(finals: Tensors, seen: SeenStep, entry: BundledModel, reader: OutputReader) -> list[Answer]:
    assert entry.decoding
    if entry.decoding.answers is None:
        named = {"decoded": reader.decode(finals)} if entry.decoding.own_decoder else reader.without_state(finals)
        return [Answer(output=name, values=values) for name, values in named.items()]
    written: Mapping[str, Any] = entry.decoding.settings
    settings = Settings(**written)._replace(min_score=max(SHOWN, reader.settings.min_score))
    width, height = seen["size"]
    frame = as_frame(seen["image"]) if "image" in seen else None
    scene = Scene(width=width, height=height, picture=reader.picture or NO_PICTURE, settings=settings, frame=frame)
    answers: list[Answer] = entry.decoding.answers.load()(reader.decode(finals), scene)
    return answers


def are_alike(ours: object, theirs: object) -> bool:
    """Compares answers, or tensors by name. Class names are not the gate's, and are passed over."""
    if isinstance(ours, dict) and isinstance(theirs, dict):
        return ours.keys() == theirs.keys() and all(
            are_alike(each, theirs[key]) for key, each in ours.items() if not (key == "label" and "class_id" in ours)
        )
    if isinstance(ours, list) and isinstance(theirs, list):
        return len(ours) == len(theirs) and all(map(are_alike, ours, theirs))
    first = np.asarray(ours)
    second = np.asarray(theirs)
    if first.shape != second.shape:
        return False
    if first.dtype.kind == "b":
        return bool((first != second).sum() <= STRAY_PIXELS * first.size)
    if first.dtype.kind == "f":
        return bool(np.allclose(first, second, rtol=CLOSE, atol=CLOSE, equal_nan=True))
    return bool(np.array_equal(first, second))
