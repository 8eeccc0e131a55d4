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
        description="The most that the metric may fall below the float model's. 0.02 with labels, else 0.1. "
        "For `image_to_image`, 0.3 dB with targets, else 0.2.",
    )
    min_agreement: Share | None = Field(
        None, description="Replaces the limit of every check against the float model. 0 turns them off."
    )
    max_ms: TimeLimit | None = Field(
        None,
        description="The most milliseconds that a variant may take on its chip, by its estimate. "
        "One number, or a table by chip, variant or target: `{ rk3588 = 10, rk3566 = 30 }`.",
    )
    require_decisive: bool = Field(
        False, description="Fails a gate if `max_drop` lies anywhere within the drop's interval."
    )
    allow_undecided: bool = Field(
        False, description="Releases a variant whose gate is undecided for want of samples, marked as such."
    )
    allow_weak_reference: bool = Field(
        False, description="Gives a verdict although the float model is in doubt, and says so."
    )
    max_float_share: Share = Field(0.5, description="The most multiply-adds that an int8 variant may do in float.")
    min_accelerated_share: Share = Field(0.5, description="The fewest multiply-adds that an accelerator must do.")
    allow_unmeasured: bool = Field(False, description="Releases a variant that nothing here could run, marked as such.")

    def max_ms_for(self, target: str, variant: str, *, is_for_any_cpu: bool = False) -> float | None:
        """Returns a variant's limit on time, if it has one.

        A single number is for the variants that have a chip. A file for any CPU has no time of its own.
        """
        if isinstance(self.max_ms, dict):
            return for_variant(self.max_ms, target, variant)
        return None if is_for_any_cpu else self.max_ms
