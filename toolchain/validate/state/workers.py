"""Finds an input that is evidently a model's state, and that the samples never vary.

Rounding errors build up in a state from step to step. Samples that all start from the same one do not show that, and
calibrate the state to a range that a stream leaves at once.
"""

import re
from pathlib import Path

import numpy as np

from toolchain.board.arrays import Array
from toolchain.data.workers.tensor_file import TensorFile
from toolchain.engine.files import write_json
from toolchain.errors import BuildError
from toolchain.onnx_graph.files import read_model
from toolchain.onnx_graph.index import Index
from toolchain.records.files import MODEL
from toolchain.records.source import Signature
from toolchain.validate.state.requests import CheckState

FIRST_STATE_INPUT = 5  # of an RNN, a GRU and an LSTM
STATE_WORD = re.compile(r"state|hidden|cache|memory")
# What tells the two ends of one state apart, as in state and stateN, h0 and hn, r1i and r1o, or c_in and new_c.
END_WORD = re.compile(r"input|output|initial|final|present|past|prev|next|last|new|out|in|[^a-z]")
END_LETTER = re.compile(r"(?<=.)[ion]+$")


def check_state(out: Path, request: CheckState) -> str:
    signature = Signature.load(request.model)
    index = Index(read_model(request.model.onnx).graph) if MODEL in request.model else None
    for state, outputs in signature.possible_states.items():
        value = _only_value(state, request.samples)
        if value is None:
            continue
        is_blank_beside_answers = not value.any() and len(signature.final_shapes) > 1
        alike = [output for output in outputs if _are_named_alike(state, output)]
        for output in (*alike, *outputs):
            if index and output in index.outputs and state not in index.upstream([output]):
                continue
            if output in alike or is_blank_beside_answers or (index and _starts_a_recurrence(state, index)):
                raise BuildError(
                    f"{request.name} keeps state: its output {output!r} is the next value of its input {state!r}, "
                    "which is the same in every validation sample. Such a score says nothing of a stream.",
                    "Run the float model along real streams, and store in each calibration and validation sample the "
                    "state that it had there. If each sample is a whole sequence, and nothing is carried on from it, "
                    "leave the state out of `outputs`.",
                )
    write_json(out / "state.json", signature.possible_states)
    return "no state that the samples leave unchanged"


def _only_value(name: str, samples: Path) -> Array | None:
    """Returns the value that this input has in every sample, or None if it varies."""
    records = iter(TensorFile(samples))
    first = next(records)[name]
    return first if all(np.array_equal(record[name], first) for record in records) else None


def _are_named_alike(state: str, output: str) -> bool:
    names = state.lower(), output.lower()
    if all(STATE_WORD.search(name) for name in names):
        return True
    before, after = (END_LETTER.sub("", END_WORD.sub("", name)) for name in names)
    return bool(before) and before == after


def _starts_a_recurrence(state: str, index: Index) -> bool:
    """Tells whether a recurrent layer's first state is computed from this input, and its sequence is not."""
    for node in index.producer.values():
        is_recurrent = node.op_type in ("RNN", "GRU", "LSTM")
        if is_recurrent and state in index.upstream(node.input[FIRST_STATE_INPUT:]) - index.upstream(node.input[:1]):
            return True
    return False
