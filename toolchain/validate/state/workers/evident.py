"""Finds an input that is evidently a model's state, and that the samples never vary.

Rounding errors build up in a state from step to step. Samples that all start from the same one do not show that, and
calibrate the state to a range that a stream leaves at once.
"""

from pathlib import Path

import numpy as np

from toolchain.board.arrays import Array
from toolchain.data.workers.tensor_file import TensorFile
from toolchain.engine.files import write_json
from toolchain.onnx_graph.files import read_model
from toolchain.onnx_graph.index import Index
from toolchain.records.files import MODEL
from toolchain.records.source import Signature
from toolchain.sources.state_names import are_named_alike, paired, uncarried
from toolchain.validate.state.requests import CheckState

FIRST_STATE_INPUT = 5  # of an RNN, a GRU and an LSTM


def check_state(out: Path, request: CheckState) -> str:
    """Refuses such a model, with the lines that would carry its state."""
    signature = Signature.load(request.model)
    index = Index(read_model(request.model.onnx).graph) if MODEL in request.model else None
    evident = {}
    for state, outputs in signature.possible_states.items():
        value = _only_value(state, request.samples)
        if value is None:
            continue
        is_blank_beside_answers = not value.any() and len(signature.final_shapes) > 1
        starts_a_recurrence = index is not None and _starts_a_recurrence(state, index)
        following = [output for output in outputs if _may_follow(output, state, index)]
        if not (is_blank_beside_answers or starts_a_recurrence):
            following = [output for output in following if are_named_alike(state, output)]
        evident[state] = following
    if pairs := paired(evident):
        raise uncarried(request.name, pairs, sign="which is the same in every validation sample")
    write_json(out / "state.json", signature.possible_states)
    return "no state that the samples leave unchanged"


def _may_follow(output: str, state: str, index: Index | None) -> bool:
    """Tells whether an output is computed from an input. It may be, if the graph that would show it is not at hand."""
    if index is None or output not in index.outputs:
        return True
    return state in index.upstream([output])


def _only_value(name: str, samples: Path) -> Array | None:
    """Returns the value that this input has in every sample, or None if it varies."""
    records = iter(TensorFile(samples))
    first = next(records)[name]
    return first if all(np.array_equal(record[name], first) for record in records) else None


def _starts_a_recurrence(state: str, index: Index) -> bool:
    """Tells whether a recurrent layer's first state is computed from this input, and its sequence is not."""
    for node in index.producer.values():
        is_recurrent = node.op_type in ("RNN", "GRU", "LSTM")
        if is_recurrent and state in index.upstream(node.input[FIRST_STATE_INPUT:]) - index.upstream(node.input[:1]):
            return True
    return False
