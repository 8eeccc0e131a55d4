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
    models: Names = Field(min_length=2, description="The models that take turns on a device.")
    variants: Patterns = Field(
        (),
        description="The targets or variants to time. `*` is a wildcard. The default is all that the models have in "
        "common.",
    )
    devices: Names = Field(
        (),
        description="The devices to time on, all on one machine. The models first share the first device, and then "
        "get one each. The default is this machine's CPU.",
    )
    switch_every: Counts = Field(
        (1, 10),
        min_length=1,
        description="How many inferences a model makes before the next model's turn. Each number is timed.",
    )


class Bench(Section):
    models: Names = Field((), description="The models to time. The default is all.")
    variants: Patterns = Field(
        (), description="The targets or variants to time. `*` is a wildcard. The default is all."
    )
    devices: Names = Field(
        (), description="The devices to time on, where `host` is this machine's CPU. The default is all."
    )
    batches: Annotated[tuple[Batch, ...], OneOrMany] = Field((1,), min_length=1, description="The batch sizes to time.")
    threads: Counts = Field((), description="The numbers of CPU threads to time. By default, the runtime chooses.")
    modes: Annotated[tuple[Mode, ...], OneOrMany] = Field(
        ("sync", "pipelined"),
        min_length=1,
        description="With `sync`, a request starts when the one before has ended. With `pipelined`, requests overlap, "
        "if the runtime supports that.",
    )
    sweep: dict[Annotated[str, AnyCase], dict[str, Values]] = Field(
        default_factory=dict,
        description='Other values of targets\' keys to build and time, as in `rknn.toolkit = ["2.3.2"]`. Every '
        "combination is timed.",
    )
    rounds: Annotated[Count, Field(ge=2, le=100)] = Field(
        5, description="How many times each case is timed, each time in a new process."
    )
    warmup: Annotated[int, Field(ge=0, le=100_000, strict=True)] = Field(
        10, description="The untimed requests at the start of each round."
    )
    repetitions: Annotated[Count, Field(le=100_000)] = Field(40, description="The timed requests in each round.")
    tags: Names = Field((), description="Words to record with every timing. `doit bench tag=a,b` adds more.")
    history: Text = Field("bench-history.jsonl", description="The file to which every timing is appended.")
    sharing: dict[Name, Sharing] = Field(default_factory=dict)

    @field_validator("sweep")
    @classmethod
    def _limit_combinations(cls, sweep: dict[str, dict[str, Values]]) -> dict[str, dict[str, Values]]:
        if any(math.prod(map(len, axes.values())) > MOST_COMBINATIONS for axes in sweep.values()):
            raise ValueError(f"a target may have at most {MOST_COMBINATIONS} combinations")
        return sweep

    def combinations(self, target: str) -> Iterator[Json]:
        """Yields each combination of values that `sweep` lists for a target."""
        axes = self.sweep.get(target)
        if not axes:
            return
        for values in product(*axes.values()):
            yield dict(zip(axes, values, strict=True))
