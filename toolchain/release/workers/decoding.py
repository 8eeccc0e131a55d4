"""Writes down how the gate read a model's outputs, for `edgekiln run` and for the board."""

from pathlib import Path

from toolchain.data.workers.tensor_file import TensorFile
from toolchain.engine.files import under
from toolchain.kinds.workers.reader import reader_for
from toolchain.onnx_graph.runtime import run_tail
from toolchain.records.files import REFERENCE
from toolchain.records.reading import Decoding
from toolchain.release.requests import SettleDecoding


def settle_decoding(out: Path, request: SettleDecoding) -> None:
    data = request.data
    reader = reader_for(data.contract, under(data, data.CODE), request.reading)
    settings = reader.settings_for(run_tail(data.tail, TensorFile(data[REFERENCE])))
    Decoding(
        {key: value for key, value in settings._asdict().items() if value is not None and key != "trailing"},
        decoder=reader.built_in.function if reader.built_in else None,
        own_decoder=None if reader.built_in else reader.decoder,
        answers=request.answers if reader.has_answers else None,
    ).save(out)
