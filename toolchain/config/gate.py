"""The `gate` table of a model: the limits that a variant must keep to be released."""

from typing import Annotated

from pydantic import BeforeValidator, Field, Tag

from toolchain.config.section import ONE, ONE_OR_SEVERAL, SEVERAL, NotNegative, Positive, Section, Share
from toolchain.config.variants import for_variant, lower_keys

ByVariant = Annotated[dict[str, Positive], BeforeValidator(lower_keys)]
TimeLimit = Annotated[Annotated[Positive, Tag(ONE)] | Annotated[ByVariant, Tag(SEVERAL)], ONE_OR_SEVERAL]


class Gate(Section):
    max_drop: NotNegative | None = Field(
        None,
        description="How far the metric may fall below the float model's. The default is 0.02 with labels, and 0.1 "
        "without. [Some models](../explanation/validation.md#gates) have other defaults.",
    )
    min_agreement: Share | None = Field(
        None,
        description="One limit for all the [checks against the float "
        "model](../explanation/validation.md#checks-against-the-float-model), in place of their own. 0 turns them "
        "off, except those for NaN and wrong shapes.",
    )
    max_ms: TimeLimit | None = Field(
        None,
        description="The longest [estimated time](../explanation/precision.md#a-limit-on-time) that a variant may "
        "take on its chip, in milliseconds. Give one number, or a table by chip, variant or target, such as `{ rk3588 "
        "= 10, rk3566 = 30 }`.",
    )
    require_decisive: bool = Field(
        False,
        description="If true, a variant fails unless the whole confidence interval of its drop is within `max_drop`.",
    )
    allow_undecided: bool = Field(
        False,
        description="If true, a variant may be released on [too few "
        "samples](../explanation/validation.md#how-many-samples), and is marked as undecided.",
    )
    allow_weak_reference: bool = Field(
        False,
        description="If true, a variant may be released although the float model [seems to be fed or read "
        "wrongly](../explanation/validation.md#doubting-the-float-model). The reports say so.",
    )
    max_float_share: Share = Field(
        0.5, description="The largest share of its multiply-adds that a quantized variant may do in float."
    )
    min_accelerated_share: Share = Field(
        0.5, description="The smallest share of the multiply-adds that must run on the accelerator."
    )
    allow_unmeasured: bool = Field(
        False, description="If true, a variant that nothing here can run is released, and is marked as unmeasured."
    )

    def max_ms_for(self, target: str, variant: str, *, is_for_any_cpu: bool = False) -> float | None:
        """Returns a variant's limit on time, if it has one.

        A single number is for the variants that have a chip. A file for any CPU has no time of its own.
        """
        if isinstance(self.max_ms, dict):
            return for_variant(self.max_ms, target, variant)
        return None if is_for_any_cpu else self.max_ms
