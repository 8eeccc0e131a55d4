"""Writes the index of the recordings that a model hears."""

from dataclasses import replace
from pathlib import Path

from toolchain.data.playback import as_played
from toolchain.data.requests import PlanPlayback
from toolchain.records.contract import Contract
from toolchain.records.dataset import DatasetIndex, duration_in_words


def plan_playback(out: Path, request: PlanPlayback) -> str:
    """Writes the index under the name that it has, with each sample's gain and excerpt."""
    index = DatasetIndex.read(request.index)
    samples = as_played(index.samples, request.use, Contract.read(request.contract), macs=request.macs)
    replace(index, samples=samples).write(out / request.name)

    whole = sum(each.duration for each in index.samples)
    summary = f"{duration_in_words(whole)} of sound"
    if (count := len({each.name for each in samples})) < len(index.samples):
        summary += f"; {count:,} of the {len(index.samples):,} recordings calibrate so large a model"
    if heard := {each.name: each.played_seconds for each in samples if each.excerpt and each.gain != 0}:
        summary += f"; the {len(heard):,} longest give excerpts of {duration_in_words(max(heard.values()))}"
    return summary
