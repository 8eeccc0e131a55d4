"""Gathers what bundles and reports say of a model, whichever its variant."""

import hashlib
import json
import re
import shutil
from collections.abc import Mapping
from pathlib import Path, PurePosixPath
from typing import Any

from packaging.licenses import InvalidLicenseExpression, canonicalize_license_expression

from toolchain.engine.digests import sha256_of
from toolchain.engine.files import read_json, under, write_json
from toolchain.release.origin.labels import class_count, class_names, write_labels
from toolchain.release.origin.stated import statements

LICENCE_FILE = r"(licen[cs]e|copying)(\.txt|\.md)?"


def describe(
    out: Path,
    model: Mapping[str, Path],
    facts: Mapping[str, Path],
    exam: Mapping[str, Path],
    labels: Path | None,
    license_file: Path | None,
    about: dict[str, Any],
) -> str:
    """Writes origin.json, and under dist/ whichever of labels.txt and LICENSE are known."""
    source = read_json(facts["source.json"])
    own = under(facts, "files/") or under(model, source.get("folder", ""))
    stated = statements(own, source, facts.get("hints.json"))
    (out / "dist").mkdir()

    signature = read_json(facts["signature.json"])
    count = class_count(signature, about["settings"])
    names = class_names(labels, facts.get("classes"), exam.get("labels.json"), about["label_offset"], count)
    if names := names or stated.labels:
        write_labels(out / "dist/labels.txt", names, signature, about["settings"])
    texts = (path for name, path in own.items() if re.fullmatch(LICENCE_FILE, PurePosixPath(name).name.lower()))
    if text := license_file or next(texts, None):
        shutil.copyfile(text, out / "dist/LICENSE")

    licence = _licence(about["license"], "models.toml") or _licence(about["hub_license"] or stated.licence, "source")
    files = {name: sha256_of(path) for name, path in model.items()}
    lineage = {
        "source": about["source"] | {"format": source["format"], "files": files},
        "imported": sha256_of(facts["imported"]),
        "datasets": {use: _dataset(use, each, facts, exam) for use, each in about["datasets"].items()},
        "code": {name: sha256_of(path) for name, path in under(exam, "code/").items()},
        "settings": about["settings"],
    }
    write_json(out / "origin.json", {"description": about["description"], "license": licence, "lineage": lineage})
    return f"licence {licence['name'] if licence else 'unknown'}, {len(names) or 'no'} class names"


def _licence(text: str | None, stated_by: str) -> dict[str, Any] | None:
    if not text:
        return None
    try:
        return {"name": str(canonicalize_license_expression(text)), "spdx": True, "stated_by": stated_by}
    except InvalidLicenseExpression:
        return {"name": text, "spdx": False, "stated_by": stated_by}


def _dataset(use: str, about: dict[str, Any], facts: Mapping[str, Path], exam: Mapping[str, Path]) -> dict[str, Any]:
    """A count and digests. The names of the files may be as private as the images."""
    index = exam["index.json"] if use == "validation" else facts[f"{use}.json"]
    samples = read_json(index)["samples"]
    content = [[each["sha256"], each.get("crop")] for each in samples]
    described = about | {"samples": len(samples), "sha256": _digest(content)}
    if use == "validation" and "labels.json" in exam:
        masks = [sha256_of(path) for path in under(exam, "masks/").values()]
        described["labels"] = _digest(masks or read_json(exam["labels.json"])["labels"])
    return described


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()
