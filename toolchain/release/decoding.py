"""The node that writes down how the gate reads a model's outputs."""

from toolchain.config.project import Project
from toolchain.data.usercode import code_files
from toolchain.engine.graph import Node, Result, Step, TaskId
from toolchain.records.codec import Symbol
from toolchain.records.contract import Contract
from toolchain.records.files import REFERENCE, TAIL, EvalFiles
from toolchain.release.requests import SettleDecoding
from toolchain.sources.environments import BASE
from toolchain.validate.model import ModelGraph


def add_decoding(subject: ModelGraph, project: Project) -> Node:
    """Adds the node that has decoding.json and, for a user's decoder, the list of the code that is shipped."""

    @subject.graph.node(TaskId("decoding", subject.name), data=subject.validation.files)
    def decoding(data: Result) -> Step:
        decoder_code = code_files(project.root, subject.model.decoder)
        private = _sharing_with(set(decoder_code), project) if decoder_code else []
        answers = subject.kind.answers
        return SettleDecoding(
            data=EvalFiles(data.files).only(Contract.FILE, TAIL, REFERENCE),
            reading=subject.scoring.reading,
            answers=Symbol(answers) if answers else None,
            decoder_code=decoder_code,
            private_functions=private,
            private_code=code_files(project.root, *private),
        ).step(BASE)

    return decoding


def _sharing_with(files: set[str], project: Project) -> list[str]:
    """Lists the project's metrics and loaders, of any model, that have some of these files too."""
    metrics = (each.metric for each in project.models.values())
    loaders = (each.loader for each in project.datasets.values())
    functions = sorted({each for each in (*metrics, *loaders) if each})
    return [each for each in functions if files & code_files(project.root, each).keys()]
