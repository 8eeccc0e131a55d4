"""The evidence behind what `init` chose."""

from rich.console import Console

from toolchain.starter.requests import Finding, Findings
from toolchain.terminal.results import print_table

BASES = {"model": "the model", "evidence": "your images", "makers": "the usual", "guess": "nothing"}
SHOWN = 5


def print_findings(console: Console, found: Findings) -> None:
    if found.metric:
        meaning = (
            "with your labels"
            if found.metric != "consistency"
            else "between each image and its mirror, for want of labels"
        )
        console.print(f"Tried as {found.task} on {found.samples} images: {found.metric} {found.score:.3f}, {meaning}.")
    rows = [(key, each.chosen, BASES[each.basis], _scores(each)) for key, each in found.settled.items()]
    print_table(console, ("Setting", "Chosen", "Decided by", "Scores"), rows)


def _scores(finding: Finding) -> str:
    scores = [f"{name} {score:.3f}" for name, score in finding.scores.items() if score is not None]
    misfits = len(finding.scores) - len(scores)
    return ", ".join(scores[:SHOWN]) + (f"; {misfits} more cannot be read" if misfits else "")
