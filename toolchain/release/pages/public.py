"""What the published pages may say: no picture, path, address or name of a file."""

from collections.abc import Set
from dataclasses import replace

from toolchain.records.codec import encoded
from toolchain.records.report import VariantResult
from toolchain.release.pages.facts import Facts
from toolchain.release.redaction import redact, redact_sentences, sentences_in

WITHHELD = "It failed. The reason may name private files, so it is only in the build's output and report-private.html."


def for_strangers(facts: Facts, *, names: Set[str], verdicts: Set[str]) -> Facts:
    """Returns the facts without the private `names`, and without what a failure may have quoted.

    `verdicts` are the tasks that ran well and judged against a variant. Any other failure may quote whatever was read,
    such as a line of a label file, so none of it is published.
    """
    sentences = {*facts.problems.values(), *facts.warnings, *sentences_in(encoded(facts.results))}
    everything = "\n".join(sentences)
    quoted = {name for name in names if name in everything}  # once, since a dataset has thousands

    def public(result: VariantResult) -> VariantResult:
        if result.failed_task and result.failed_task not in verdicts:
            result = replace(result, reason=f"{result.failed_task} failed")
        return VariantResult.from_json(redact_sentences(result.to_json(), quoted))

    return replace(
        facts,
        is_private=False,
        results=[public(each) for each in facts.results],
        problems={
            task: redact(text, quoted) if task in verdicts else WITHHELD for task, text in facts.problems.items()
        },
        warnings=list(dict.fromkeys(redact(warning, quoted) for warning in facts.warnings)),
        galleries={model: path for model, path in facts.galleries.items() if model in facts.pictured},
        sources={},
    )
