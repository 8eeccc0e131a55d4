"""Which files [targets.rknn] asks for, and what else could be built if one fails its gate."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

from toolchain.config.variants import for_variant
from toolchain.engine.graph import TaskId
from toolchain.errors import BuildError
from toolchain.records.frozen import Frozen
from toolchain.records.scheme import QuantScheme
from toolchain.targets.rknn.chips import CHIPS
from toolchain.targets.rknn.options import OUR_QUANTIZER, RknnOptions
from toolchain.targets.rknn.requests import Route
from toolchain.targets.rknn.speed import Speed
from toolchain.targets.ways_out import WayOut, by_recovery, pinning
from toolchain.validate.model import ModelGraph


class RknnBuild(Frozen, kw_only=True):
    """One variant, as it is asked for."""

    subject: ModelGraph
    options: RknnOptions
    chip: str
    precision: str
    ending: str  # of its name and of its tasks' names: the chip, and the precision if that is one of a list
    pinned: bool = False  # `quantize.point` has named the precision

    @property
    def variant(self) -> str:
        return f"rknn-{self.ending}"

    @property
    def scheme(self) -> QuantScheme:
        scheme = CHIPS[self.chip].scheme
        return replace(scheme, has_float=False) if self.options.all_int8 else scheme

    @cached_property
    def speed(self) -> Speed:
        return self.options.speed_on(self.chip, self.subject.root)

    @property
    def own_route(self) -> Route | None:
        """The way in for a float model, which the toolkit quantizes by itself or not at all. None for our int8."""
        if self.precision == "float16" or self.precision not in CHIPS[self.chip].precisions:
            return "float16"
        if self.options.quantizer != OUR_QUANTIZER:
            return self.options.quantizer
        if self.precision == "int16":  # so fine that the toolkit's plain ranges do
            return "normal"
        return None

    @property
    def may_be_float(self) -> bool:
        """Whether nothing asks for int8, so that float16 is released if it is the faster."""
        settings = self.subject.model.quantize
        if self.options.precision or self.options.asks_for_integers or settings.tuning or not settings.recover:
            return False
        return "float16" in CHIPS[self.chip].precisions

    def task(self, stage: str) -> TaskId:
        return TaskId(stage, "rknn", self.subject.name, self.ending)

    def ways_out(self) -> Iterator[WayOut]:
        """Yields the changes of settings that may pass if this build fails its gate, the cheapest first."""
        chip = CHIPS[self.chip]
        if self.precision != "int8":
            return
        if self.options.quantizer == OUR_QUANTIZER:
            yield from by_recovery(self.subject.model, has_float=chip.scheme.has_float, all_int8=self.options.all_int8)
        else:
            yield WayOut("the default quantizer", {"quantizer": OUR_QUANTIZER})
        widest = chip.precisions[-1]
        if widest == "int8":
            return
        if len(self.options.chips) > 1 or isinstance(self.options.precision, tuple):
            # `precision` would change the other variants too, and their chips may not have this one.
            yield pinning(self.variant, widest)
        else:
            yield WayOut(widest, {"precision": widest})


def builds_of(subject: ModelGraph, options: RknnOptions) -> Iterator[RknnBuild]:
    """Yields a build for each chip and precision that the options ask for."""
    for chip in dict.fromkeys(options.chips):
        for precision in options.precisions_on(chip):
            ending = f"{chip}-{precision}" if isinstance(options.precision, tuple) else chip
            build = RknnBuild(subject=subject, options=options, chip=chip, precision=precision, ending=ending)
            point = for_variant(subject.model.quantize.point, "rknn", build.variant)
            wider = CHIPS[chip].precisions[1:]
            if point in wider and precision == "int8":
                build = replace(build, precision=point, pinned=True)
            _check_limit_on_time(build)
            yield build


def _check_limit_on_time(build: RknnBuild) -> None:
    """Refuses `max_ms` for a chip whose speed is unknown. The gate would too, but only after the whole build."""
    has_limit = build.subject.model.gate.max_ms_for("rknn", build.variant) is not None
    if has_limit and build.speed.factor is None:
        raise BuildError(
            f"models.toml: models.{build.subject.name}.gate.max_ms cannot be checked for the {build.chip}, "
            "whose speed is not known.",
            "Remove it, or make it a table that names only other chips, such as `max_ms = { rk3588 = 10 }`.",
        )
