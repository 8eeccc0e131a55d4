"""How the terminal, the reports and the model card word a compiled file's estimated time."""

from collections.abc import Iterable

from toolchain.records.artifact import ChipMapping
from toolchain.records.cost import Timing
from toolchain.records.report import VariantResult
from toolchain.records.score import Validation

HEADINGS = ("Est. ms", "Float16 ms")  # of a table's columns
WHY_FLOAT16 = "It is built in float16, because no int8 build that keeps its accuracy is estimated to be faster."


def milliseconds(value: float) -> str:
    """Rounds to three digits, which is already more than an estimate knows."""
    if value >= 99.95:
        return f"{value:,.0f}"
    return f"{value:#.3g}" if value >= 0.01 else f"{value:.4f}"


def margin(timing: Timing | None) -> str:
    """Says in a word how far to trust an estimate."""
    if timing is not None and timing.rough:
        return "rough"
    if timing is None or timing.error is None:
        return "unchecked"
    return f"+/-{timing.error:.0%}"


def cells(placement: ChipMapping) -> tuple[str, str]:
    """Gives the cells under `HEADINGS`. They are empty where there is no figure."""
    built = ""
    if placement.estimated_ms is not None:
        built = f"{milliseconds(placement.estimated_ms)} ({margin(placement.timing)})"
    float16 = "" if placement.float16_ms is None else milliseconds(placement.float16_ms)
    return built, float16


def summary(placement: ChipMapping, precision: str | None) -> str:
    """Gives the estimate beside that for float16, in a sentence."""
    assert placement.estimated_ms is not None
    text = f"An estimated {milliseconds(placement.estimated_ms)} ms on the chip, without the host's work"
    if placement.float16_ms and precision != "float16":
        share = placement.estimated_ms / placement.float16_ms
        text += f": {share:.2f} of the {milliseconds(placement.float16_ms)} ms estimated for float16"
    return f"{text}."


def basis(timing: Timing | None) -> str:
    """Says where an estimate comes from, and how far off it has been."""
    return timing.basis if timing else "The target does not say where its estimate comes from, or how far off it is."


def chose_float16(validation: Validation) -> bool:
    """Tells whether float16 won on time. A variant that fell back to it has another reason: int8 failed its gate."""
    unquantized = validation.front.unquantized if validation.front else None
    if unquantized is None or validation.fallback is not None:
        return False
    return validation.point == unquantized.name and unquantized.precision == "float16"


def notes(results: Iterable[VariantResult]) -> list[str]:
    """Gives the lines that go under a table of results: each estimate's basis, and each choice of float16."""
    variants_by_basis: dict[str, list[str]] = {}
    choices = []
    for result in results:
        if result.estimated_ms is not None:
            variants_by_basis.setdefault(basis(result.timing), []).append(result.variant)
        if chose_float16(result):
            choices.append(f"{result.model}/{result.variant}: {WHY_FLOAT16}")
    bases = [
        f"Times for {', '.join(dict.fromkeys(variants))} are estimates, without the host's work. {text}"
        for text, variants in variants_by_basis.items()
    ]
    return [*choices, *bases]
