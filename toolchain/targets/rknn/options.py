"""The table [targets.rknn]."""

import platform
from pathlib import Path
from typing import Annotated, Final, Literal

from pydantic import AfterValidator, Field, JsonValue, Tag

from toolchain.config.section import ONE, ONE_OR_SEVERAL, SEVERAL
from toolchain.config.values import AnyCase, Names, OneOrMany, one_of
from toolchain.engine.scheduling.machines import has_other_machines
from toolchain.quantize.nodes import Int8Options
from toolchain.sources.locations import local_path
from toolchain.targets.rknn.chips import CHIPS
from toolchain.targets.rknn.rates.boards import speed_of
from toolchain.targets.rknn.speed import Speed
from toolchain.targets.rknn.toolkits import INT16_TYPES, TOOLKITS

# Arguments of rknn.config that would make the file differ from what its manifest says, and what to set instead.
RESERVED = {
    "target_platform": "`chips`",
    "quantized_algorithm": "`quantizer`",
    **dict.fromkeys(("mean_values", "std_values", "quant_img_RGB2BGR"), "the model's `input` table"),
    **dict.fromkeys(("dynamic_input", "inputs_yuv_fmt", "remove_reshape", "remove_weight")),
}
OUR_QUANTIZER: Final = "neural-compressor"

Chip = Annotated[str, AnyCase, one_of("chip", CHIPS), Field(json_schema_extra={"enum": list(CHIPS)})]
Precision = Annotated[Literal["int8", "int16", "float16"], AnyCase]
Precisions = Annotated[
    Annotated[Precision, Tag(ONE)] | Annotated[tuple[Precision, ...], Field(min_length=1), Tag(SEVERAL)],
    ONE_OR_SEVERAL,
]


def _unreserved(config: dict[str, JsonValue]) -> dict[str, JsonValue]:
    for key in config.keys() & RESERVED.keys():
        if RESERVED[key]:
            raise ValueError(f"`{key}` is set from {RESERVED[key]}")
        raise ValueError(f"`{key}` would change how the file is fed or read, so that nothing here could check it")
    return config


class RknnOptions(Int8Options):
    HARDWARE = frozenset({"chips"})
    chips: Annotated[tuple[Chip, ...], OneOrMany] = Field(
        ("rk3588",),
        min_length=1,
        description=f"The chips to build for: any of {', '.join(f'`{chip}`' for chip in CHIPS)}.",
    )
    precision: Precisions | None = Field(
        None,
        description="`int8`, `float16`, or `int16` for the `rv1103` and `rv1106`. A list builds a variant "
        "`rknn-<chip>-<precision>` for each. By default, [edgekiln chooses](../explanation/precision.md) between int8 "
        "and float16.",
    )
    quantizer: Annotated[Literal["neural-compressor", "normal", "kl", "mmse"], AnyCase] = Field(
        "neural-compressor",
        description="`neural-compressor` is edgekiln's quantizer. `normal`, `kl` and `mmse` are the toolkit's own, "
        "which calibrate again for each chip.",
    )
    route: Annotated[Literal["hybrid", "qdq"], AnyCase] | None = Field(
        None,
        description="The way of [giving the int8 model to the toolkit](../explanation/rknn-toolkit.md#the-two-routes) "
        "that is tried first. The default is `hybrid`, or `qdq` for a source that is already quantized.",
    )
    toolkit: Literal["2.3.2", "2.5.0"] = Field(
        "2.3.2", description="The version of rknn-toolkit2. Match it to the runtime on the board."
    )
    cpu_operators: Names = Field(
        (),
        description="Further operators that your board's runtime can run on its CPU, beyond those that edgekiln knows "
        "of.",
    )
    rates: Names = Field(
        (),
        description="A file of rates for estimating times, which `doit bench` has [fitted to your "
        "board](../explanation/estimates.md#fitting-to-your-board). For several chips, give a list.",
    )
    config: Annotated[dict[str, JsonValue], AfterValidator(_unreserved)] = Field(
        default_factory=dict, description="A table of further arguments for `rknn.config`."
    )

    @property
    def calibrates(self) -> bool:
        return any(precision != "float16" for chip in self.chips for precision in self.precisions_on(chip))

    @property
    def asks_for_integers(self) -> bool:
        """Whether some key makes sense only for a quantized file."""
        configures_them = any(key.startswith("quantized_") for key in self.config)
        return self.all_int8 or self.quantizer != OUR_QUANTIZER or self.route is not None or configures_them

    def precisions_on(self, chip: str) -> list[str]:
        """Returns the precisions to build for a chip.

        Of a list, each chip gets those that it has. One that no chip has stays, to be refused later.
        """
        if self.precision is None:
            return [CHIPS[chip].precisions[0]]
        if isinstance(self.precision, str):
            return [self.precision]
        known = {precision for each in self.chips for precision in CHIPS[each].precisions}
        listed: list[str] = list(dict.fromkeys(self.precision))
        kept = [each for each in listed if each in CHIPS[chip].precisions or each not in known]
        return kept or listed[:1]

    def speed_on(self, chip: str, root: Path) -> Speed:
        """Returns a chip's speed, by the user's `rates` if one of those files is for it."""
        return speed_of(chip, [local_path(file, root) for file in self.rates])

    def config_for(self, precision: str) -> dict[str, JsonValue]:
        """Gives the arguments for `rknn.config` that do not depend on the model."""
        if precision == "int16":
            return {"quantized_dtype": INT16_TYPES[self.toolkit], **self.config}
        return self.config


def obstacle(options: RknnOptions) -> str | None:
    """Returns why the toolkit cannot run on this machine or its cluster, or None if it can."""
    runs_here = (platform.system(), platform.machine()) == ("Linux", "x86_64") or TOOLKITS[options.toolkit].own_python
    if runs_here or has_other_machines():
        return None
    return "The rknn toolchain is locked for Linux on x86-64. Build there, or in such a container."
