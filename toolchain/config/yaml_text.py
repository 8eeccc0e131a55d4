"""Reads YAML, without letting a few lines of aliases grow into a huge document."""

import yaml

from toolchain.errors import BuildError

MOST_GROWTH = 1_000_000  # characters and values that aliases may add


def parse_yaml(text: str, title: str, *, typed: bool = False) -> object:
    """Parses a YAML document.

    Unless it is `typed`, every value is a string, so that a class "no" or "007" stays as it is.
    """
    try:
        loader = yaml.SafeLoader(text) if typed else yaml.BaseLoader(text)
        root = loader.get_single_node()
        if root is None:
            return None
        if _expanded_size(root, {}) > 2 * len(text) + MOST_GROWTH:
            raise BuildError(f"{title} has aliases that repeat too much of it.", "Write its values out.")
        return loader.construct_document(root)
    except (yaml.YAMLError, ValueError) as error:  # the second for a date such as 2020-13-01
        mark = getattr(error, "problem_mark", None)
        where = f": see line {mark.line + 1}" if mark else ""
        raise BuildError(f"{title} is not valid YAML{where}.", "Correct it, or export it again.") from None
    except RecursionError:
        raise BuildError(f"{title} is nested too deeply, or has an alias of itself.", "Write its values out.") from None


def _expanded_size(node: yaml.Node, known: dict[yaml.Node, int]) -> int:
    """Estimates how long the node would be with each alias written out."""
    if node not in known:
        if isinstance(node, yaml.ScalarNode):
            inside = len(node.value)
        elif isinstance(node, yaml.MappingNode):
            inside = sum(_expanded_size(each, known) for pair in node.value for each in pair)
        else:
            inside = sum(_expanded_size(each, known) for each in node.value)
        known[node] = 1 + inside
    return known[node]
