"""Derives a head for a tail's inputs from the head that reads its outputs, and proves the two equal.

A head compares scores with the threshold first and decodes few candidates, where a tail decodes them all.
No sample of a dataset is looked at, so every step that asks gets the same head.
"""

from collections.abc import Sequence
from functools import lru_cache
from itertools import product

import numpy as np
import onnx
from onnx import ModelProto

from toolchain.board.arrays import Array
from toolchain.board.decoding import Settings
from toolchain.kinds.detection.board.candidates import READ_PARTS, candidates
from toolchain.kinds.detection.board.decoders import Boxes
from toolchain.kinds.detection.board.head import Head, Level
from toolchain.kinds.detection.workers.direct.codings import with_codings
from toolchain.kinds.detection.workers.direct.levels import Sources
from toolchain.kinds.detection.workers.direct.probing import Probe, Prober, are_close
from toolchain.kinds.detection.workers.direct.ranking import before_ranking
from toolchain.kinds.detection.workers.direct.tracing import NoFitError
from toolchain.onnx_graph.runtime import Session


@lru_cache(8)
def direct_head(tail: bytes, head: Head, *, max_boxes: int, multi_label: bool) -> Head | None:
    """Gives the head that stands in for this ONNX tail and `head` together, or None if the tail has to run.

    The two settings matter only for a tail that picks the best candidates itself.
    """
    model = onnx.load_from_string(tail)
    try:
        with np.errstate(all="ignore"):  # a coding that is wrong may divide by zero
            if head.levels[0].class_id:
                return _fit_ranking(model, head, Settings(min_score=0, max_boxes=max_boxes, multi_label=multi_label))
            return _fit(model, head)
    except NoFitError as reason:
        print(f"The tail runs for every candidate, since {reason}.")
        return None


def _fit(tail: ModelProto, head: Head) -> Head:
    if head.count_output:
        raise NoFitError("it counts its candidates")
    prober = Prober(tail, head)
    sources = Sources(tail=tail, head=head, shapes=prober.shapes)
    probes = prober.usual()
    levels = tuple(sources.levels(probes.zeros.seen.boxes[:, :2]))
    _check_columns(levels, head.levels[0])
    placed = head._replace(levels=levels, prototypes=sources.prototypes(), is_list=False)
    direct = with_codings(placed, probes)
    _prove(direct, head, prober.random(seed=1))
    return direct


def _check_columns(levels: Sequence[Level], final: Level) -> None:
    """Refuses parts that are wider or narrower than after the tail. Only a box may be, where it comes in bins."""
    for level, part in product(levels, READ_PARTS):
        place = getattr(level, part)
        expected = getattr(levels[0] if part == "box" else final, part)
        if place and place.columns != expected.columns:
            raise NoFitError(f"it makes a candidate's {part} of {place.columns} values")


def _prove(direct: Head, head: Head, probe: Probe) -> None:
    """Holds every value of every candidate to the tail's, on random values that nothing was measured on.

    That is enough, since tracing admits only smooth operators, which cannot agree there and part elsewhere.
    """
    ours = candidates(direct, probe.given, min_score=0)
    if not all(map(are_close, ours, probe.seen)):
        raise NoFitError("its candidates do not all follow one rule")
    if direct.prototypes and head.prototypes:
        given = probe.given[direct.prototypes.output]
        if not np.array_equal(given.ravel(), probe.finals[head.prototypes.output].ravel()):
            raise NoFitError("it changes the prototypes of the masks")


def _fit_ranking(tail: ModelProto, head: Head, settings: Settings) -> Head:
    """Fits what comes before the tail's own ranking, and proves that a decoder's ranking picks the same."""
    if head.suppression != "none":
        raise NoFitError("it picks some candidates before they are suppressed")
    unranked_tail, unranked = before_ranking(tail, head)
    direct = _fit(unranked_tail, unranked)

    # Small values keep the best scores away from 1, where float32 could no longer tell them apart.
    given = {name: values / 4 for name, values in Prober(unranked_tail, unranked).random(seed=2).given.items()}
    ours = Boxes(direct.to_json()).ranked(given, settings)[: settings.max_boxes]
    theirs = Boxes(head.to_json()).ranked(Session(tail)(given), settings)[: settings.max_boxes]
    if not are_close(_by_class_and_place(ours), _by_class_and_place(theirs)):
        raise NoFitError("it picks other candidates than `max_boxes` and `multi_label` would")
    return direct


def _by_class_and_place(rows: Array) -> Array:
    """Sorts rows by something else than their scores, of which two may be equal in float32 and differ in float64."""
    return rows[np.lexsort((rows[:, 0], rows[:, 5]))]
