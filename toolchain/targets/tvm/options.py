"""[targets.tvm] in models.toml."""

import re
from typing import Annotated, Literal

from pydantic import AfterValidator, Field, JsonValue

from toolchain.config.schema import TargetOptions
from toolchain.config.values import AnyCase, Name, OneOrMany, Text
from toolchain.errors import BuildError, suggest
from toolchain.records.codec import Json
from toolchain.targets.tvm.boards import BOARDS, HOST, Board, this_machine


def _raw_target(target: Json) -> Json:
    """Checks a TVM target that the user wrote under `custom`."""
    cpu = target.get("host", target)
    is_gpu = target.get("kind", "llvm") != "llvm"
    if not isinstance(cpu, dict) or cpu.get("kind") != "llvm" or is_gpu != ("host" in target):
        raise ValueError('needs kind = "llvm", or a GPU\'s `kind` and a `host` table with kind = "llvm"')
    if not re.fullmatch(r"\w+(-\w+)?-linux-gnu\w*", str(cpu.get("mtriple"))):
        raise ValueError('needs an `mtriple` for Linux with glibc, such as "aarch64-linux-gnu"')
    return target


class TvmOptions(TargetOptions):
    UNRECORDED = TargetOptions.UNRECORDED | {"custom", "tuning"}
    HARDWARE = frozenset({"boards", "custom"})
    boards: Annotated[tuple[Annotated[Name, AnyCase], ...], OneOrMany] = Field(
        (HOST,),
        min_length=1,
        description="The boards to build for: "
        f"any of {', '.join(f'`{name}`' for name in (HOST, *BOARDS))}, or a name from `custom`.",
    )
    precision: Annotated[tuple[Annotated[Literal["float32", "float16"], AnyCase], ...], OneOrMany] = Field(
        ("float32",), min_length=1, description="`float32`, `float16`, or a list of both."
    )
    custom: dict[Annotated[Name, AnyCase], Annotated[dict[str, JsonValue], AfterValidator(_raw_target)]] = Field(
        default_factory=dict,
        description="A table of your own boards by name. Each is a TVM target, written as a table.",
    )
    emulated_samples: int = Field(
        3,
        ge=0,
        strict=True,
        description="The number of samples on which an aarch64 file is run under qemu-user.",
    )
    tuning: Text = Field("tuning", description="The folder that holds the databases which `edgekiln tune` writes.")

    @property
    def calibrates(self) -> bool:
        return False

    def board(self, name: str) -> Board:
        if name in self.custom and name in (HOST, *BOARDS):
            raise BuildError(f"models.toml: tvm.custom.{name} has the name of a built-in board.", "Rename it.")
        if name in self.custom:
            return Board(name, self.custom[name])
        if name != HOST and name not in BOARDS:
            known = (HOST, *BOARDS, *self.custom)
            raise BuildError(f"models.toml: tvm.boards: unknown board {name!r}. {suggest(name, known)}")
        return BOARDS.get(name) or this_machine()
