"""`edgekiln import-yaml`: a Neural Compressor 1.x YAML file as models.toml tables."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from toolchain.cli import Commands
from toolchain.config.text import read_text
from toolchain.config.toml_text import toml_key, toml_value
from toolchain.config.yaml_text import parse_yaml
from toolchain.errors import BuildError
from toolchain.records.codec import Json

Key = tuple[str, ...]


class Choice(NamedTuple):
    """Where a setting goes in models.toml, and what each of its values is there."""

    table: str
    key: str
    values: Mapping[object, object]


WEIGHT = ("quantization", "model_wise", "weight")
ACTIVATION = ("quantization", "model_wise", "activation")
# Settings that say what edgekiln does anyway, with the values for which that is so.
IMPLIED: dict[Key, tuple[object, ...] | None] = {
    ("version",): None,
    ("model", "name"): None,
    ("model", "framework"): ("onnxrt_qdq", "onnxrt_qdqops", "onnxrt_qlinearops", "onnxruntime"),
    ("device",): ("cpu",),
    ("quantization", "approach"): ("post_training_static_quant",),
    (*WEIGHT, "scheme"): ("sym",),
    (*WEIGHT, "dtype"): ("int8",),
    (*WEIGHT, "algorithm"): ("minmax",),
    (*ACTIVATION, "granularity"): ("per_tensor",),
    (*ACTIVATION, "dtype"): ("uint8", "int8"),
    ("tuning", "strategy", "name"): ("basic",),
    ("tuning", "exit_policy", "timeout"): (0,),
}
CHOICES: dict[Key, Choice] = {
    (*WEIGHT, "granularity"): Choice(
        table="quantize", key="per_channel", values={"per_channel": True, "per_tensor": False}
    ),
    (*ACTIVATION, "scheme"): Choice(table="quantize", key="symmetric", values={"sym": True, "asym": False}),
    (*ACTIVATION, "algorithm"): Choice(
        table="quantize", key="method", values={"minmax": "minmax", "kl": "kl", "percentile": "percentile"}
    ),
    ("model", "framework"): Choice(table="onnx", key="format", values={"onnxrt_qlinearops": "qoperator"}),
}
# The sections that may leave a layer or an operator in float, and our keys for those.
FLOAT_LISTS: dict[Key, str] = {
    ("quantization", "op_wise"): "float_layers",
    ("quantization", "optype_wise"): "float_ops",
}
NUMBERS: dict[Key, str] = {
    ("tuning", "accuracy_criterion", "relative"): "relative",
    ("tuning", "accuracy_criterion", "absolute"): "absolute",
    ("tuning", "exit_policy", "max_trials"): "max_trials",
}
INSTEAD = {
    "sampling_size": "set `limit` on the calibration dataset",
    "dataloader": "use a [datasets] table, and [models.NAME.input] for the transforms",
    "evaluation": "use `validation` and `task`",
    "random_seed": "calibration here draws nothing at random",
}


def register(commands: Commands) -> None:
    command = commands.add_parser("import-yaml", help="turn a Neural Compressor YAML file into models.toml tables")
    command.add_argument("file", type=Path)
    command.add_argument("--model", default="NAME", help="the model's name in models.toml")
    command.set_defaults(run=import_yaml)


def import_yaml(file: Path, model: str) -> None:
    document = parse_yaml(read_text(file, str(file)), str(file), typed=True)
    if not isinstance(document, dict) or not {"quantization", "tuning", "model"} & document.keys():
        raise BuildError(f"{file} is not a Neural Compressor file: it has no `model`, `quantization` or `tuning`.")
    tables, left = translate(document)
    for table, values in tables.items():
        print(f"[models.{toml_key(model)}.{table}]")
        if table == "quantize.tuning":
            print('dataset = "tuning"  # declare this dataset: it may not be the validation set')
        print("".join(f"{key} = {toml_value(value)}\n" for key, value in values.items()))
    print("# Not carried over:" if left else "# Every setting was carried over.")
    print("".join(f"#   {' '.join(line.split())}\n" for line in left), end="")


def translate(document: Json) -> tuple[dict[str, dict[str, Any]], list[str]]:
    """Returns the tables by name, and a line for each setting that has no equal here."""
    tables: dict[str, dict[str, Any]] = {}
    left: dict[str, None] = {}
    for key, given in _leaves(document, ()):
        # A list gives the choices that tuning may try. The first is where it starts.
        value = given[0] if isinstance(given, list) and given else given
        if key in CHOICES and isinstance(value, str) and value in CHOICES[key].values:
            choice = CHOICES[key]
            tables.setdefault(choice.table, {})[choice.key] = choice.values[value]
        elif key in NUMBERS and isinstance(value, int | float):
            tables.setdefault("quantize.tuning", {})[NUMBERS[key]] = value
        elif key[:2] in FLOAT_LISTS and key[-1] == "dtype" and value == "fp32":
            names = tables.setdefault("quantize", {}).setdefault(FLOAT_LISTS[key[:2]], [])
            if key[2] not in names:
                names.append(key[2])
        elif not _is_implied(key, value):
            left[_left_over(key, given)] = None
    return dict(sorted(tables.items())), list(left)


def _is_implied(key: Key, value: object) -> bool:
    if key not in IMPLIED:
        return False
    values = IMPLIED[key]
    return values is None or value in values


def _left_over(key: Key, given: object) -> str:
    """Describes a setting that is not carried over, with what to do instead if there is something."""
    for at, part in enumerate(key):
        if part in INSTEAD:
            return f"{'.'.join(key[: at + 1])}: {INSTEAD[part]}"
    return f"{'.'.join(key)} = {given}"


def _leaves(value: object, key: Key) -> Iterator[tuple[Key, Any]]:
    """Yields each value of a nested document, with the keys that lead to it."""
    if isinstance(value, dict) and value:
        for name, each in value.items():
            yield from _leaves(each, (*key, str(name)))
    else:
        yield key, value
