"""Runs a model or a variant on other samples than its validation set's, by the same steps."""

from collections.abc import Iterable
from dataclasses import replace
from functools import cache

from toolchain.engine.graph import Need, Node, lineage
from toolchain.validate.storing import DIGESTED


def on_other_samples(
    last: Node, *, usual: Node, samples: Node, kept: Iterable[Node], scope: tuple[str, ...], digests: bool = False
) -> Node:
    """Gives a copy of a node that reads `samples` in place of the `usual` ones. What is `kept` stays as it was built.

    The copies are in no graph, and have the `scope` before their names. They store whole outputs, unless `digests`.
    """
    unchanged = set(lineage(kept))

    @cache
    def copy(node: Node) -> Node:
        if node is usual:
            return samples
        if node in unchanged or usual not in lineage([node]):
            return node
        positional = tuple(copy_optional(each) for each in node.positional)
        named = {name: copy_need(need) for name, need in node.named.items()}
        if DIGESTED in named and not digests:
            named[DIGESTED] = None
        return replace(node, positional=positional, named=named, scope=(*scope, *node.scope), folder=None, room=None)

    def copy_optional(node: Node | None) -> Node | None:
        return None if node is None else copy(node)

    def copy_need(need: Need) -> Need:
        if need is None or isinstance(need, Node):
            return copy_optional(need)
        return {key: copy_optional(each) for key, each in need.items()}

    return copy(last)
