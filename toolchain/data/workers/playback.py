"""Writes the index of the recordings that a model hears."""

from dataclasses import replace
from pathlib import Path

from toolchain.data.playback import as_played, bytes_of_a_window, windows_in
from toolchain.data.requests import PlanPlayback
from toolchain.engine.files import check_room
from toolchain.records.contract import Contract
from toolchain.records.dataset import DatasetIndex, duration_in_words


def plan_playback(out: Path, request: PlanPlayback) -> str:
    """Writes the index under the name that it has, with each sample's gain and excerpt."""
    index = DatasetIndex.read(request.index)
    contract = Contract.read(request.contract)
    assert contract.sound
    samples = as_played(index.samples, request.use, contract, macs=request.macs)
    windows = sum(windows_in(each, contract.sound) for each in samples)
    what = f"Storing {windows:,} windows of sound, which the dataset's `limit` would make fewer,"
    check_room(out, windows * bytes_of_a_window(contract), what)
    replace(index, samples=samples).write(out / request.name)

    whole = sum(each.duration for each in index.samples)
    summary = f"{duration_in_words(whole)} of sound"
    summary += ", at several volumes" if request.use == "calibration" else ", played twice: as it is, and quietly"
    if (count := len({each.name for each in samples})) < len(index.samples):
        summary += f"; {count:,} of the {len(index.samples):,} recordings calibrate so large a model"
    if heard := {each.name: each.played_seconds for each in samples if each.excerpt and each.gain != 0}:
        summary += f"; the {len(heard):,} longest give excerpts of {duration_in_words(max(heard.values()))}"
    return summary
