from toolchain.engine.graph import Node, Result, Step, TaskId
from toolchain.records.codec import Symbol
from toolchain.records.contract import Contract
from toolchain.records.files import REFERENCE, TAIL, EvalFiles
from toolchain.release.requests import SettleDecoding
from toolchain.sources.environments import BASE
from toolchain.validate.model import ModelGraph


def add_decoding(subject: ModelGraph) -> Node:
    """With decoding.json."""

    @subject.graph.node(TaskId("decoding", subject.name), data=subject.validation.files)
    def decoding(data: Result) -> Step:
        code = (name for name in data.files if name.startswith(EvalFiles.CODE))
        files, answers = EvalFiles(data.files).only(Contract.FILE, TAIL, REFERENCE, *code), subject.kind.answers
        return SettleDecoding(
            data=files, reading=subject.scoring.reading, answers=Symbol(answers) if answers else None
        ).step(BASE)

    return decoding
