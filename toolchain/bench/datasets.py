"""Tells whether two timings were scored on the same validation data."""

import hashlib
import json

from toolchain.records.bench import TimedAccuracy
from toolchain.records.dataset import DatasetIndex, Labels


def samples_sha256(index: DatasetIndex) -> str:
    """Returns the SHA-256 of what the samples hold, whatever their names and order, or the index's other fields.

    Histories keep it for good, so what it covers must never change.
    """
    return _sha256([sorted(_contents(index)), index.rows])


def labels_sha256(index: DatasetIndex, labels: Labels) -> str:
    """Returns the SHA-256 of which label each sample has."""
    written = [json.dumps(label, sort_keys=True) for label in labels.labels]
    if index.rows is not None:  # the samples are one file's rows, whose order is part of its content
        return _sha256([written, labels.offset])
    return _sha256([sorted(zip(_contents(index), written, strict=True)), labels.offset])


def same_samples(old: TimedAccuracy, new: TimedAccuracy) -> bool | None:
    """Says whether two scores come from the same samples.

    Returns None where that cannot be known, since an early release's hash also changed with the release.
    """
    if old.dataset_sha256 == new.dataset_sha256:
        return True
    if old.dataset_digest and old.dataset_digest == new.dataset_digest:
        return False
    if old.samples and new.samples and old.samples != new.samples:
        return False
    return None


def labels_differ(old: TimedAccuracy, new: TimedAccuracy) -> bool:
    if old.labels_sha256 and new.labels_sha256:
        return old.labels_sha256 != new.labels_sha256
    return old.labelled != new.labelled


def _contents(index: DatasetIndex) -> list[tuple[str, list[int]]]:
    return [(sample.sha256, list(sample.crop or ())) for sample in index.samples]


def _sha256(value: object) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()
