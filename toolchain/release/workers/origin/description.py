"""Gathers what bundles and reports say of a model, whichever its variant."""

import hashlib
import json
import re
import shutil
from pathlib import Path, PurePosixPath

from packaging.licenses import InvalidLicenseExpression, canonicalize_license_expression

from toolchain.engine.files import under
from toolchain.engine.keys.hashes import sha256_of
from toolchain.records.dataset import DatasetIndex, Labels
from toolchain.records.files import CLASS_NAMES
from toolchain.records.manifest import DatasetLineage, Licence, Lineage, Origin, SourceLineage
from toolchain.records.source import Metadata, SourceInfo
from toolchain.release.requests import Describe
from toolchain.release.workers.origin.labels import class_names, write_labels
from toolchain.release.workers.origin.stated import statements
from toolchain.sources.formats import UNPACKED

LICENCE_FILE = r"(licen[cs]e|copying)(\.txt|\.md)?"


def describe(out: Path, request: Describe) -> str:
    """Writes origin.json, and under dist/ whichever of labels.txt and LICENSE are known."""
    source = SourceInfo.load(request.identified)
    data = request.data
    own = under(request.identified, UNPACKED) or under(request.model, source.folder)
    stated = statements(own, request.metadata or Metadata())
    (out / "dist").mkdir()

    names = class_names(
        chosen=request.labels,
        classes=request.classes,
        labelled=data.get(Labels.FILE),
        offset=request.label_offset,
        count=request.class_count,
        stated=stated.labels,
    )
    if names:
        write_labels(out / "dist" / CLASS_NAMES, names)
    texts = (path for name, path in own.items() if re.fullmatch(LICENCE_FILE, PurePosixPath(name).name.lower()))
    if text := request.license_file or next(texts, None):
        shutil.copyfile(text, out / "dist/LICENSE")

    licence = _licence(request.license, "models.toml") or _licence(request.hub_license or stated.licence, "source")
    code = [sha256_of(path) for path in under(data, data.CODE).values()]
    lineage = Lineage(
        source=SourceLineage(
            format=source.format,
            files=_source_files(request),
            address=request.address,
            revision=request.revision,
        ),
        imported=sha256_of(request.imported),
        datasets={use: _dataset(use, request) for use in request.datasets},
        code={"project": _sha256(code)} if code else {},
        settings=request.settings,
    )
    Origin(description=request.description, license=licence, lineage=lineage).save(out)
    return f"licence {licence.name if licence else 'unknown'}, {len(names) or 'no'} class names"


def _source_files(request: Describe) -> dict[str, str]:
    """Returns the source's hashes. Only a file that its public address names keeps its name: others are numbered."""
    address = request.address or ""
    files = {}
    for number, (name, path) in enumerate(request.model.items(), start=1):
        is_public = address.startswith("hf://") or address.endswith(f"/{name}")
        files[name if is_public else f"file {number}"] = sha256_of(path)
    return files


def _licence(text: str | None, stated_by: str) -> Licence | None:
    if not text:
        return None
    try:
        return Licence(name=str(canonicalize_license_expression(text)), spdx=True, stated_by=stated_by)
    except InvalidLicenseExpression:
        return Licence(name=str(text), spdx=False, stated_by=stated_by)


def _dataset(use: str, request: Describe) -> DatasetLineage:
    """Describes a dataset by a count and by hashes. The names of its files may be as private as their content."""
    samples = DatasetIndex.read(request.indexes[use]).samples
    data = request.data
    content = _sha256([[each.sha256, each.crop] for each in samples])
    labels = None
    if use == "validation" and (found := Labels.find(data)):
        masks = [sha256_of(path) for path in under(data, data.MASKS).values()]
        labels = _sha256(masks or found.labels)
    return DatasetLineage(name=request.datasets[use], samples=len(samples), sha256=content, labels=labels)


def _sha256(value: object) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()
