"""Exports a checkpoint with Ultralytics' own exporter, offline and without its telemetry."""

import os
import shutil
from pathlib import Path
from typing import Any

import onnx

from toolchain.engine.worker import announce
from toolchain.errors import BuildError, summarise
from toolchain.records.files import MODEL
from toolchain.records.source import Hints
from toolchain.sources.requests import Convert
from toolchain.sources.workers.probe import Probe, probe_inputs

OPSET = 17
UNREPEATABLE = ("date", "description")  # the second names the machine's folders


def export(out: Path, request: Convert) -> str:
    settings = Path("settings").absolute()
    settings.mkdir()
    os.environ.update(YOLO_OFFLINE="true", YOLO_AUTOINSTALL="false", YOLO_CONFIG_DIR=str(settings))
    import ultralytics  # It reads those variables as it is imported.

    ultralytics.settings.update(sync=False)
    announce("exporting")
    shapes = request.shapes
    exporters: list[Any] = []
    size = {"imgsz": list(shapes.size)} if shapes.size else {}
    try:
        network = ultralytics.YOLO(shutil.copyfile(request.model[request.main], "checkpoint.pt"))
        network.add_callback("on_export_end", exporters.append)
        # Here False asks for the head that needs no suppression, where the model has one.
        path = network.export(
            format="onnx",
            opset=OPSET,
            simplify=False,
            nms=False if request.finished else None,
            **size,
        )
    except Exception as error:  # A pickle raises whatever its code does.
        raise BuildError(
            f"Ultralytics {ultralytics.__version__} cannot export {request.main}: {summarise(error)}",
            "Export it to ONNX with the code that trained it, as in `yolo export format=onnx`.",
        ) from None

    model = onnx.load(path)
    (exporter,) = exporters
    if size and list(exporter.im.shape[2:]) != size["imgsz"]:
        cure = f"Make both sides multiples of {exporter.metadata['stride']}."
        raise BuildError(f"`size` in models.toml does not fit the strides of {request.main}.", cure)
    notes = {note.key: note.value for note in model.metadata_props if note.key not in UNREPEATABLE}
    onnx.helper.set_model_props(model, notes)
    onnx.save(model, out / MODEL)

    # Ties decide the order of the boxes that a model ranks itself, so such a model has no probe.
    ranks_boxes = exporter.metadata["end2end"] or exporter.metadata["head"] == "RTDETRDecoder"
    if not ranks_boxes:
        _probe(exporter, model).save(out)
    Hints().save(out)
    return f"by Ultralytics {ultralytics.__version__}, which is under the AGPL-3.0"


def _probe(exporter: Any, model: onnx.ModelProto) -> Probe:
    import torch

    inputs = probe_inputs([(model.graph.input[0].name, list(exporter.im.shape), "float32")])
    with torch.no_grad():
        answer = exporter.model(*map(torch.from_numpy, inputs.values()))
    tensors = answer if isinstance(answer, tuple | list) else [answer]
    outputs = {value.name: each.numpy() for value, each in zip(model.graph.output, tensors, strict=True)}
    return Probe(inputs=inputs, outputs=outputs)
