"""Writes what the report shows of each layer's error, and of the samples that change most."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path

from toolchain.data.workers.feed import Feed
from toolchain.engine.files import under
from toolchain.engine.keys.hashes import sha256_of
from toolchain.errors import BuildError
from toolchain.records.explanation import Explanation, Galleries
from toolchain.records.files import MODEL, OUTPUTS, TAIL
from toolchain.records.score import Recovery
from toolchain.release.requests import Explain
from toolchain.release.workers.explain.gallery import Gallery
from toolchain.release.workers.explain.layers import layer_errors


def explain(out: Path, request: Explain) -> str:
    """Variants with equal files are explained once."""
    feed = Feed(request.calibration, request.data.contract)
    layers = {}
    for names, files in _alike(request.variant, MODEL, "floats.onnx"):
        if sha256_of(files[MODEL]) != sha256_of(files["floats.onnx"]):
            rescaled = bool((recovery := Recovery.find(files)) and recovery.rescaled)
            if errors := layer_errors(files["floats.onnx"], files[MODEL], feed, rescaled=rescaled):
                layers[names] = errors
    Explanation(layers).save(out)
    (out / Galleries.FILE).parent.mkdir()
    _galleries(request).save(out)
    return "for the report"


def _galleries(request: Explain) -> Galleries:
    galleries = Galleries(cases={}, pictures=[])
    try:
        gallery = Gallery(request)
        galleries = Galleries(cases={}, pictures=gallery.pictures)
        for names, files in _alike(request.variant, OUTPUTS):
            galleries.cases[names] = gallery.worst(files[OUTPUTS], files.get(TAIL))
    except BuildError as error:  # outputs that cannot be decoded are the gate's to complain of
        print(error)
    return galleries


def _alike(files: Mapping[str, Path], *deciding: str) -> Iterator[tuple[str, dict[str, Path]]]:
    groups = defaultdict(list)
    for name in dict.fromkeys(file.partition("/")[0] for file in files):
        if all(f"{name}/{file}" in files for file in deciding):
            groups[tuple(sha256_of(files[f"{name}/{file}"]) for file in deciding)].append(name)
    for names in groups.values():
        yield ", ".join(names), under(files, f"{names[0]}/")
