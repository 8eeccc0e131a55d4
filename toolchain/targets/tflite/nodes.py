"""The nodes from a model to its full-integer TFLite file. Targets that ask for the same file share it in the store."""

from dataclasses import replace

from toolchain.engine.graph import Node, Result, Step, TaskId
from toolchain.quantize.choice import quantized
from toolchain.records.files import SAMPLES, TFLITE, ModelFiles
from toolchain.records.frozen import Frozen
from toolchain.records.scheme import PORTABLE
from toolchain.sources.environments import BASE, TENSORFLOW
from toolchain.targets.tflite.requests import PLAIN, Compare, Convert, Ends, Locate, Lower, RunFew, RunPlain, Trace
from toolchain.validate.model import ModelGraph
from toolchain.validate.storing import storing

USUAL_ENDS = "uint8"
SCHEME = replace(PORTABLE, has_float=False)
CONVERTER = replace(TENSORFLOW, preload=("tensorflow", "onnx"))  # Steps that only run LiteRT preload neither.


class PlainFile(Frozen, kw_only=True):
    """The nodes of a full-integer TFLite file that no vendor's compiler has touched."""

    lowered: Node  # the model that it computes, with the tail that TFLite has no integer form for
    converted: Node  # model.tflite and ends.json
    checked: Node  # warns if it parts from its int8 graph


def add_plain_file(target: str, subject: ModelGraph, ends: str | None, *, for_old_readers: bool = False) -> PlainFile:
    """Adds the nodes that convert a model to a plain TFLite file. `ends` is the type of its inputs and outputs."""
    node = subject.graph.node
    task = TaskId("lower", target, subject.name)

    @node(task, int8=quantized(subject, SCHEME))
    def lowered(int8: Result) -> Step:
        original = None if subject.model.cut else int8.files.get(TFLITE)
        if original is None:  # The options concern only a source's own file, so they stay out of the key.
            return Lower(model=ModelFiles(int8.files), original=None, ends=None).step(BASE)
        return Lower(model=ModelFiles(int8.files), original=original, ends=ends, strict=for_old_readers).step(BASE)

    @node(task.at("tflite"), model=lowered, calibration=subject.calibration)
    def converted(model: Result, calibration: Result | None) -> Step | Result:
        if TFLITE in model.files:
            return Result({PLAIN: model[TFLITE], Ends.FILE: model[Ends.FILE]})
        samples = calibration[SAMPLES] if calibration else None
        return Convert(model=ModelFiles(model.files), calibration=samples, ends=ends or USUAL_ENDS).step(CONVERTER)

    checked = _add_parity(subject, lowered, converted, ends=ends or USUAL_ENDS)
    return PlainFile(lowered=lowered, converted=converted, checked=checked)


def add_host_run(subject: ModelGraph, plain: PlainFile, *, reference_kernels: bool = False) -> Node:
    """Adds the node that runs the validation samples in LiteRT."""

    @subject.graph.node(
        plain.lowered.task.at("infer"),
        model=plain.lowered,
        tflite=plain.converted,
        samples=subject.validation.samples,
        digested=subject.contract,
    )
    def outputs(model: Result, tflite: Result, samples: Result, digested: Result | None) -> Step:
        stored = storing(subject.scoring.reading, digested, model)
        return RunPlain(
            reading=stored.reading,
            read_with=stored.read_with,
            model=tflite[PLAIN],
            artifact=tflite[Ends.FILE],
            samples=samples[SAMPLES],
            reference_kernels=reference_kernels,
        ).step(TENSORFLOW)

    return outputs


def _add_parity(subject: ModelGraph, lowered: Node, converted: Node, *, ends: str) -> Node:
    """Adds the nodes that compare the file with its int8 graph.

    LiteRT and onnxruntime are in two toolchains, so they take turns. The last two steps run only if they differ.
    """
    node = subject.graph.node
    at = lowered.task.at
    int8 = quantized(subject, SCHEME)
    prepared = subject.calibration or subject.validation.samples

    @node(at("sample"), model=lowered, tflite=converted, samples=prepared)
    def sampled(model: Result, tflite: Result, samples: Result) -> Step | Result:
        if TFLITE in model.files:
            return Result({})
        return RunFew(model=tflite[PLAIN], ends=tflite[Ends.FILE], samples=samples[SAMPLES]).step(TENSORFLOW)

    @node(at("compare"), graph=int8, samples=prepared, run=sampled)
    def compared(graph: Result, samples: Result, run: Result) -> Step | Result:
        if not run.files:
            return Result({})
        return Compare(int8=ModelFiles(graph.files), samples=samples[SAMPLES], run=run.files).step(BASE)

    @node(at("trace"), verdicts=compared, model=lowered, samples=prepared)
    def traced(verdicts: Result, model: Result, samples: Result) -> Step | Result:
        if not _diverges(verdicts):
            return Result({})
        return Trace(
            model=ModelFiles(model.files),
            calibration=samples[SAMPLES] if subject.calibration else None,
            ends=ends,
            samples=samples[SAMPLES],
        ).step(CONVERTER)

    @node(at("locate"), verdicts=compared, graph=int8, samples=prepared, run=sampled, trace=traced)
    def located(verdicts: Result, graph: Result, samples: Result, run: Result, trace: Result) -> Step | Result:
        if not _diverges(verdicts):
            return Result({})
        return Locate(
            int8=ModelFiles(graph.files),
            samples=samples[SAMPLES],
            run=run.files,
            trace=trace.files,
            name=subject.name,
        ).step(BASE)

    return located


def _diverges(compared: Result) -> bool:
    return bool(compared.files and compared.json("diverges.json"))
