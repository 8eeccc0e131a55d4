"""mx_nc's command line. A flag that not every SDK has is first looked up in its --help."""

import json
import re
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from toolchain.errors import BuildError
from toolchain.targets.programs import run_program

BITS_FILE = "source/bits.json"
DEFAULT_BITS = 8


class Arguments:
    def __init__(self, command: Sequence[str], version: str) -> None:
        self._command, self._version = command, version

    def of(self, settings: Mapping[str, Any], own: Sequence[Mapping[str, Any]]) -> list[str]:
        words = ["-c", str(settings["chips"]), "--effort", settings["effort"], "-v"]
        for side in ("inputs", "outputs"):
            if any(each[f"cut_{side}"] for each in own):
                words += [f"--{side}", "|".join(",".join(each[f"cut_{side}"]) for each in own)]
        if settings["weight_bits"] == "auto":
            words.append(self._needed("weight_bits", "--exp_auto_dp"))
        elif settings["weight_bits"] != DEFAULT_BITS or any(each["layer_bits"] for each in own):
            tables = {
                str(at): {"__DEFAULT__": settings["weight_bits"], **each["layer_bits"]} for at, each in enumerate(own)
            }
            Path(BITS_FILE).write_text(json.dumps(tables if len(own) > 1 else tables["0"]))
            words += [self._needed("weight_bits", "--weight_bits_table", "-bt"), BITS_FILE]
        if settings["extensions"]:
            words += [self._needed("extensions", "--extensions", "--graph_extensions"), *settings["extensions"]]
        if settings["simulate"] and "--sim_dfp" in self._offered:
            words.append("--sim_dfp")
        return words

    @cached_property
    def _offered(self) -> set[str]:
        plain = re.sub(r"\x1b\[[0-9;]*m", "", run_program([*self._command, "--help"]).said)
        return set(re.findall(r"(?<![\w-])--?\w+", plain))

    def _needed(self, key: str, *spellings: str) -> str:
        for flag in spellings:
            if flag in self._offered:
                return flag
        raise BuildError(
            f"`{key}` needs the flag {spellings[0]}, which mx_nc {self._version} lacks.",
            "Use a newer SDK, or remove that key from [targets.memryx].",
        )
