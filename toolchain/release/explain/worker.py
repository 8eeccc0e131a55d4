"""Writes explanation.json for the report."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from toolchain.contract import Contract
from toolchain.data.feed import Feed
from toolchain.engine.digests import sha256_of
from toolchain.engine.files import read_json, under, write_json
from toolchain.errors import BuildError
from toolchain.release.explain.gallery import Gallery
from toolchain.release.explain.layers import layer_errors
from toolchain.release.origin.names import read_labels


def explain(
    out: Path,
    variant: Mapping[str, Path],
    exam: Mapping[str, Path],
    samples: Path,
    calibration: Path,
    labels: Path | None,
    task: str,
    decoder: str | None,
    pictures: bool,
) -> str:
    """`variant` has a folder for each. Those with equal files are explained once."""
    feed = Feed(calibration, Contract.read(exam["contract.json"]))
    layers, galleries, jpegs = [], [], []
    for names, files in _alike(variant, "model.onnx", "floats.onnx"):
        if sha256_of(files["model.onnx"]) != sha256_of(files["floats.onnx"]):
            remedies = read_json(files["recovery.json"])["remedies"] if "recovery.json" in files else []
            rescaled = any(each["kept"] and each["remedy"].startswith("equalising") for each in remedies)
            if errors := layer_errors(files["floats.onnx"], files["model.onnx"], feed, rescaled=rescaled):
                layers.append({"variants": names, "layers": errors})
    try:
        gallery = Gallery(exam, samples if pictures else None, read_labels(labels), task, decoder)
        jpegs = gallery.pictures
        for names, files in _alike(variant, "outputs.bin"):
            galleries.append({"variants": names, "cases": gallery.worst(files["outputs.bin"], files.get("tail.onnx"))})
    except BuildError as error:  # outputs that cannot be decoded are the gate's to complain of
        print(error)
    explanation: dict[str, Any] = {"schema": 1, "layers": layers, "galleries": galleries, "pictures": jpegs}
    write_json(out / "explanation.json", explanation, indent=None)
    return "for the report"


def _alike(files: Mapping[str, Path], *deciding: str) -> Iterator[tuple[list[str], dict[str, Path]]]:
    groups = defaultdict(list)
    for name in dict.fromkeys(file.partition("/")[0] for file in files):
        if all(f"{name}/{file}" in files for file in deciding):
            groups[tuple(sha256_of(files[f"{name}/{file}"]) for file in deciding)].append(name)
    for names in groups.values():
        yield names, under(files, f"{names[0]}/")
