"""Exports a PyTorch network to ONNX, with a probe of what PyTorch computes."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch

from toolchain.board.arrays import Array, Tensors
from toolchain.engine.files import copy_files
from toolchain.errors import BuildError
from toolchain.records.files import MODEL
from toolchain.sources.requests import Convert
from toolchain.sources.shapes import Shapes
from toolchain.sources.workers.probe import Probe, probe_inputs
from toolchain.sources.workers.state import cannot_carry

OPSET = 17
HARMLESS_ENDINGS = (".json", ".safetensors")


def export(out: Path, network: Any, shapes: Mapping[str, list[int]], output_names: list[str] | None) -> None:
    """Writes the ONNX form and the probe of a network whose float inputs have these names and shapes."""
    export_on(out, network, probe_inputs((name, shape, "float32") for name, shape in shapes.items()), output_names)


def export_on(out: Path, network: Any, inputs: Tensors, output_names: list[str] | None) -> None:
    """Writes the ONNX form of a network, as it runs on these inputs, and their probe."""
    arguments = tuple(torch.from_numpy(value) for value in inputs.values())
    network = network.float().eval()
    with torch.no_grad():
        try:
            answers = _answers(network, arguments)
        except RuntimeError as error:
            reason = str(error).strip().splitlines()[-1]
            shapes = {name: list(value.shape) for name, value in inputs.items()}
            raise BuildError(f"The model does not run on {shapes}: {reason}", "Check `size` or `shapes`.") from None
        for first, second in zip(answers, _answers(network, arguments), strict=True):
            if not np.array_equal(first, second, equal_nan=True):
                raise cannot_carry("it gives another answer when it is given the same input again")
        names = output_names or [f"output{number}" for number in range(len(answers))]
        path = str(out / MODEL)
        torch.onnx.export(network, arguments, path, opset_version=OPSET, input_names=list(inputs), output_names=names)
    Probe(inputs=inputs, outputs=dict(zip(names, answers, strict=True))).save(out)


def image_shape(shapes: Shapes, channels: int, own_size: tuple[int, int] | None) -> list[int]:
    """Returns the shape of the input "image": the model's own, unless the user asks for another."""
    has_size = shapes.size is not None and not shapes.tentative
    if own_size and not has_size and not shapes.given:
        return [1, channels, *own_size]
    return shapes.close("image", [1, channels, None, None])


def model_folder(request: Convert) -> Path:
    """Copies a hub model's files into a folder. Loaders choose files by name, so only trust shows them the rest."""
    files = {name: path for name, path in request.model.items() if request.trust or name.endswith(HARMLESS_ENDINGS)}
    return copy_files(files, Path("model"))


def _answers(network: Any, arguments: tuple[Any, ...]) -> list[Array]:
    """Runs a network with copies on both sides, since it may write into its input, or give its own buffer."""
    copies = [argument.clone() for argument in arguments]
    return [tensor.numpy().copy() for tensor in _flattened(network(*copies))]


def _flattened(answer: Any) -> list[Any]:
    if answer is None:
        return []
    if isinstance(answer, torch.Tensor):
        return [answer]
    parts = answer.values() if isinstance(answer, Mapping) else answer
    return [tensor for part in parts for tensor in _flattened(part)]
