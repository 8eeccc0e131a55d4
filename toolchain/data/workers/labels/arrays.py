"""Writes arrays of labels as text, in a toolchain that has numpy."""

import os
from pathlib import Path

from toolchain.data.requests import LabelsAsText
from toolchain.data.workers.npy import DAMAGE, stored_arrays
from toolchain.errors import BuildError


def as_text(out: Path, request: LabelsAsText) -> None:
    """Writes each file under its own name, with a label in each line."""
    for name, path in request.array.items():
        (out / name).parent.mkdir(parents=True, exist_ok=True)
        (out / name).write_bytes(b"\n".join(_labels(path, name)))


def _labels(path: Path, title: str) -> list[bytes]:
    try:
        with stored_arrays(path, title) as arrays:
            columns = [each for each in arrays.values() if each.shape and set(each.shape[1:]) <= {1}]
            if len(columns) != 1:
                raise BuildError(
                    f"{title} does not hold exactly one array with a label in each row.", "Save the labels alone."
                )
            columns[0].check_rows(title)
            labels = columns[0].whole().ravel()
    except DAMAGE:
        raise BuildError(
            f"{title} is damaged, or holds Python objects.", "Save the labels as an array of numbers or of str."
        ) from None
    return [each if isinstance(each, bytes) else os.fsencode(str(each)) for each in labels]
