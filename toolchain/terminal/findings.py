"""The evidence behind what `init` chose."""

from rich.console import Console

from toolchain.records.score import figure
from toolchain.starter.requests import Basis, Finding, Findings
from toolchain.terminal.tables import print_table

BASES: dict[Basis, str] = {
    "model": "the model",
    "evidence": "your images",
    "best": "a guess: the best",
    "usual": "a guess: the usual",
    "guess": "a guess",
    "untried": "a guess",
}
SHOWN = 5  # scores of one setting


def print_findings(console: Console, found: Findings) -> None:
    """Prints what was chosen for each setting, and how the other values scored."""
    if found.metric == "consistency":
        console.print(f"Tried as {found.task} on {found.samples} images, by how consistent the answers are.")
    elif found.score is not None:
        score = f"{found.metric} {figure(found.score, found.unit)}"
        console.print(f"Tried as {found.task} on {found.samples} images: {score}, with your labels.")
    rows = [(key, each.chosen, BASES[each.basis], _scores(each)) for key, each in found.settled.items()]
    print_table(console, ("Setting", "Chosen", "Decided by", "Scores"), rows)


def _scores(finding: Finding) -> str:
    scores = ", ".join(f"{name} {score:.3f}" for name, score in list(finding.scores.items())[:SHOWN])
    others = finding.others + max(0, len(finding.scores) - SHOWN)
    return f"{scores}; {others} more set aside" if others else scores
