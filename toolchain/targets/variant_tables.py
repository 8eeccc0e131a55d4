"""Checks the settings of a model that name its variants, once those are known."""

from collections.abc import Iterator, Sequence

from toolchain.config.variants import check_keys, names_of
from toolchain.errors import BuildError
from toolchain.quantize.choice import choice_for
from toolchain.targets.base import Variant


def check_variant_tables(variants: Sequence[Variant]) -> None:
    """Refuses a `point` or a `max_ms` that fits none of these variants, which are all of one model."""
    name = variants[0].subject.name
    model = variants[0].subject.model
    if model.quantize.point:
        check_keys(f"models.{name}.quantize.point", model.quantize.point, _keys_that_pin(variants))
    if isinstance(model.gate.max_ms, dict):
        keys = (key for variant in variants for key in names_of(variant.subject.target, variant.name))
        check_keys(f"models.{name}.gate.max_ms", model.gate.max_ms, keys)
    elif model.gate.max_ms and all(variant.native for variant in variants):
        raise BuildError(
            f"models.toml: models.{name}.gate.max_ms is a limit for chips, and {name} is built only for any CPU.",
            "Remove it. `doit bench` measures such variants.",
        )


def _keys_that_pin(variants: Sequence[Variant]) -> Iterator[str]:
    for variant in variants:
        target = variant.subject.target
        if choice := choice_for(variant.model):
            yield from names_of(target, choice.key)
        elif variant.pinned:
            yield from names_of(target, variant.name)
