"""Which of a sample's files feeds which of a model's inputs."""

from collections.abc import Sequence

from toolchain.records.contract import Input


def inputs_by_file(inputs: Sequence[Input]) -> list[list[Input]]:
    """Returns, in the model's order, the inputs that each file feeds: one, or all that take the tokens of a text."""
    tokens = [each for each in inputs if each.tokens]
    fed = []
    for each in inputs:
        if each.state or each in tokens[1:]:
            continue
        fed.append(tokens if each.tokens else [each])
    return fed
