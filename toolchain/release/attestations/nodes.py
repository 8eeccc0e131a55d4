from collections.abc import Iterator

from toolchain.engine.graph import Node, Result, Step
from toolchain.graphs.environment import BASE
from toolchain.quantize.nodes import NEURAL_COMPRESSOR
from toolchain.release.candidate import Candidate
from toolchain.sources.nodes import CONVERTERS


def add_toolchains(candidate: Candidate) -> Node:
    """Hands on the lock of each toolchain that made the compiled file: under locked/, or replaced/ by the user's own.

    Only a step knows its toolchain, so the target's own nodes are planned again.
    """
    subject = candidate.variant.subject
    own = list(dict.fromkeys(_own_nodes(candidate.variant.compiled, candidate.target)))
    needs = list(dict.fromkeys(need for node in own for need in node.needs))
    name = f"toolchains:{candidate.model}:{candidate.variant.name}"

    @subject.graph.node(name, subject.source.identified, subject.imported, *needs, after=(candidate.variant.compiled,))
    def used(identified: Result, imported: Result, *results: Result | None) -> Result:
        converter = CONVERTERS.get(identified.json("source.json")["format"])
        environments = [converter[1], BASE] if converter else [BASE]
        if candidate.made_from.name.startswith("quantize:") and not imported.json("signature.json")["quantized"]:
            environments.append(NEURAL_COMPRESSOR)
        given = dict(zip(needs, results, strict=True))
        plans = (node.plan(*(given[need] for need in node.needs)) for node in own)
        environments += [each.environment for each in plans if isinstance(each, Step)]
        return Result(
            {
                f"{'replaced' if each.own_python else 'locked'}/{each.name}": each.lock
                for each in environments
                if each.lock
            }
        )

    return used


def _own_nodes(node: Node | None, target: str) -> Iterator[Node]:
    if node and f":{target}:" in node.name:
        for need in node.needs:
            yield from _own_nodes(need, target)
        yield node
