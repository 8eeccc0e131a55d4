"""Writes what the report shows of each layer's error, and of the samples that change most."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path

from toolchain.engine.files import under
from toolchain.engine.keys.hashes import sha256_of
from toolchain.errors import BuildError
from toolchain.records.explanation import Explanation, Galleries
from toolchain.records.files import MODEL, OUTPUTS, TAIL
from toolchain.records.score import Recovery
from toolchain.release.requests import FLOAT_MODEL, Explain
from toolchain.release.workers.explain.gallery import Gallery
from toolchain.release.workers.explain.layers import layer_errors, rows_to_compare


def explain(out: Path, request: Explain) -> str:
    """Writes the layers' errors and the galleries. Variants with equal files are explained once."""
    layers = {}
    for names, files in _alike(request.variant, MODEL, FLOAT_MODEL):
        if sha256_of(files[MODEL]) == sha256_of(files[FLOAT_MODEL]):
            continue
        recovery = Recovery.find(files)
        rescaled = recovery is not None and recovery.rescaled
        feed = rows_to_compare(request.calibration, request.data.contract, model=files[FLOAT_MODEL])
        if errors := layer_errors(files[FLOAT_MODEL], files[MODEL], feed, rescaled=rescaled, tail=files.get(TAIL)):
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
    """Yields the names of the variants whose `deciding` files are equal, with the files of the first of them."""
    groups = defaultdict(list)
    for name in dict.fromkeys(file.partition("/")[0] for file in files):
        if all(f"{name}/{file}" in files for file in deciding):
            hashes = tuple(sha256_of(files[f"{name}/{file}"]) for file in deciding)
            groups[hashes].append(name)
    for names in groups.values():
        yield ", ".join(names), under(files, f"{names[0]}/")
