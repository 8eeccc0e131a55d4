"""Finds what in a Keras or TensorFlow file would run code or touch files, before anything loads it."""

import builtins
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from toolchain.errors import BuildError

LAYERS_WITH_CODE = ("Lambda", "__lambda__", "TFSMLayer", "TorchModuleWrapper")
KERAS_MODULE = re.compile(r"(tf_)?keras(\.|$)")
# A TFOpLambda layer calls whichever of TensorFlow's functions it names.
ACTING_FUNCTION = re.compile(r"file|library|py_func|numpy_function|print|save|load|raw_ops|keras|\b(io|data|summary)\.")
ACTING_OPERATOR = re.compile(r"PyFunc|File|Dataset|Reader|Rpc|^Debug|^ImmutableConst$|^Save(Slices)?$")
SAVER_OPERATORS = ("ShardedFilename",)  # in every SavedModel, and it only formats a name


def refuse_code_in_keras(config: Mapping[str, Any], title: str, *, is_keras_2: bool) -> None:
    """Refuses a model whose configuration names code. Its losses and metrics are never loaded, so they do not count."""
    loaded = {key: value for key, value in config.items() if key != "compile_config"}
    for table in _tables_in(loaded):
        found = _code_in(table)
        if not found and is_keras_2:
            found = _import_in(table)
        if found:
            raise BuildError(
                f"{title} has {found}, and loading that can run any code.",
                "If you trust the file, set trust = true. Or export it as a SavedModel.",
            )


def refuse_side_effects(nodes: Iterable[Any], title: str) -> None:
    """Refuses a TensorFlow graph if one of these NodeDefs runs code or uses files."""
    for node in nodes:
        prints_to_file = node.op == "PrintV2" and node.attr["output_stream"].s.startswith(b"file:")
        acts = ACTING_OPERATOR.search(node.op) and node.op not in SAVER_OPERATORS
        if prints_to_file or acts:
            raise BuildError(
                f"{title} has the operator {node.op} (node {node.name!r}), which runs code or uses files.",
                "If you trust the file, set trust = true.",
            )


def _tables_in(value: object) -> Iterator[Mapping[str, Any]]:
    if isinstance(value, Mapping):
        yield value
        value = list(value.values())
    if isinstance(value, list):
        for each in value:
            yield from _tables_in(each)


def _code_in(table: Mapping[str, Any]) -> str | None:
    """Describes the code that one table of a configuration holds or calls, if it has any."""
    kind = str(table.get("class_name")).rpartition(">")[2]
    if kind in LAYERS_WITH_CODE:
        return f"a {kind.strip('_')} layer"
    if any(key.endswith("_type") and value in ("lambda", "module") for key, value in table.items()):
        return "a layer with a Python function"
    function = table.get("function")
    if isinstance(function, str) and ACTING_FUNCTION.search(function):
        return f"a layer that calls tf.{function}"
    return None


def _import_in(table: Mapping[str, Any]) -> str | None:
    """Describes the foreign object that a table names. Keras 2 would import its module, even in its safe mode."""
    module = table.get("module")
    if not isinstance(module, str) or "class_name" not in table:
        return None
    if table["class_name"] == "function":
        name = str(table.get("config"))
        is_keras = module in ("builtins", "keras.activations") and not hasattr(builtins, name)
    else:
        name = str(table["class_name"])
        is_keras = bool(KERAS_MODULE.match(module))
    if is_keras and "." not in name:
        return None
    return f"the object {module}.{name}, which is no part of Keras"
