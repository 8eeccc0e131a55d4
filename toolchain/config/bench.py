"""The [bench] table of models.toml."""

import math
from collections.abc import Iterator
from itertools import product
from typing import Annotated, Any, Literal

from pydantic import Field, field_validator

from toolchain.config.devices import Patterns
from toolchain.config.section import Count, Section
from toolchain.config.values import AnyCase, Name, Names, OneOrMany, Text
from toolchain.records.codec import Json

MOST_COMBINATIONS = 256

Batch = Annotated[Count, Field(le=256)]
Counts = Annotated[tuple[Count, ...], OneOrMany]
Mode = Annotated[Literal["sync", "pipelined"], AnyCase]
Values = Annotated[tuple[Any, ...], OneOrMany, Field(min_length=1)]


class Sharing(Section):
    models: Names = Field(min_length=2, description="The models that run together.")
    variants: Patterns = Field((), description="As a device's `runs`. Unless set, all that the models have in common.")
    devices: Names = Field(
        (), description="They share the first, and then get one each. All on one machine; this one's CPU unless set."
    )
    switch_every: Counts = Field(
        (1, 10), min_length=1, description="Inferences of one model before the next one's turn."
    )


class Bench(Section):
    models: Names = Field((), description="Those to time. All unless set.")
    variants: Patterns = Field((), description="As a device's `runs`. All unless set.")
    devices: Names = Field((), description="Those to time on. All unless set. `host` is this machine's CPU.")
    batches: Annotated[tuple[Batch, ...], OneOrMany] = Field((1,), min_length=1, description="Samples per request.")
    threads: Counts = Field((), description="CPU threads per model. The runtime's own choice unless set.")
    modes: Annotated[tuple[Mode, ...], OneOrMany] = Field(
        ("sync", "pipelined"), min_length=1, description="`pipelined` is timed only where the runtime has it."
    )
    sweep: dict[Annotated[str, AnyCase], dict[str, Values]] = Field(
        default_factory=dict,
        description='Values for targets\' keys, as in `rknn.toolkit = ["2.3.2"]`. Each combination is timed too.',
    )
    rounds: Annotated[Count, Field(ge=2, le=100)] = Field(5, description="New processes, in each of which it is timed.")
    warmup: Annotated[int, Field(ge=0, le=100_000, strict=True)] = Field(10, description="Untimed requests per round.")
    repetitions: Annotated[Count, Field(le=100_000)] = Field(40, description="Timed requests per round.")
    tags: Names = Field((), description="Recorded with every run. `doit bench tag=a,b` adds more.")
    history: Text = Field("bench-history.jsonl", description="The file that every run is appended to.")
    sharing: dict[Name, Sharing] = Field(default_factory=dict)

    @field_validator("sweep")
    @classmethod
    def _of_bearable_size(cls, sweep: dict[str, dict[str, Values]]) -> dict[str, dict[str, Values]]:
        if any(math.prod(map(len, axes.values())) > MOST_COMBINATIONS for axes in sweep.values()):
            raise ValueError(f"a target may have at most {MOST_COMBINATIONS} combinations")
        return sweep

    def combinations(self, target: str) -> Iterator[Json]:
        if axes := self.sweep.get(target):
            yield from (dict(zip(axes, values, strict=True)) for values in product(*axes.values()))
