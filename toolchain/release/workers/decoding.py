"""Writes down how the gate read a model's outputs, for `edgekiln run` and for the board."""

from collections.abc import Iterable
from pathlib import Path

from toolchain.board.arrays import Tensors
from toolchain.data.workers.tensor_file import TensorFile
from toolchain.kinds.workers.reader import OutputReader, reader_for
from toolchain.onnx_graph.runtime import run_tail
from toolchain.records.codec import Symbol
from toolchain.records.files import REFERENCE
from toolchain.records.reading import Decoding
from toolchain.release.requests import SettleDecoding
from toolchain.release.workers.own_code import shipped_code


def settle_decoding(out: Path, request: SettleDecoding) -> None:
    """Writes decoding.json, and for a user's decoder what is shipped of its code."""

    def references() -> Iterable[Tensors]:
        return run_tail(request.data.tail, TensorFile(request.data[REFERENCE]))

    reader = reader_for(request.data.contract, request.decoder_code, request.reading)
    settings = reader.settings_for(references())
    own_decoder = None if reader.built_in else reader.decoder
    Decoding(
        settings={key: value for key, value in settings._asdict().items() if value is not None},
        decoder=reader.built_in.function if reader.built_in else None,
        head=reader.written_head(references()),
        own_decoder=own_decoder,
        suppression=_suppression_of(reader) if own_decoder else None,
        join=request.reading.join if reader.picture and reader.picture.overlap is not None else None,
        answers=request.answers if reader.has_answers else None,
    ).save(out)
    if own_decoder:
        shipped_code(own_decoder, request, references=references(), size=reader.size, settings=settings).save(out)


def _suppression_of(reader: OutputReader) -> Symbol | None:
    function = type(reader).SUPPRESSION
    return Symbol(f"{function.__module__}:{function.__name__}") if function else None
