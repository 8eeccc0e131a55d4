"""mx_nc's command line. A flag that not every SDK has is first looked up in its --help."""

import json
import re
from functools import cached_property
from pathlib import Path

from toolchain.errors import BuildError
from toolchain.targets.memryx.requests import Compile
from toolchain.targets.workers.programs import run_program

BITS_FILE = "source/bits.json"
DEFAULT_BITS = 8


class Arguments:
    def __init__(self, request: Compile) -> None:
        self._request = request

    def words(self) -> list[str]:
        """Returns the arguments for the request's settings, and writes the table of weight bits if one is needed."""
        request = self._request
        own = self._request.own
        words = ["-c", str(request.chips), "--effort", request.effort, "-v"]
        for side in ("inputs", "outputs"):
            if any(cuts := [",".join(getattr(each, f"cut_{side}")) for each in own]):
                words += [f"--{side}", "|".join(cuts)]
        if request.weight_bits == "auto":
            words.append(self._needed("weight_bits", "--exp_auto_dp"))
        elif request.weight_bits != DEFAULT_BITS or any(each.layer_bits for each in own):
            tables = {str(at): {"__DEFAULT__": request.weight_bits, **each.layer_bits} for at, each in enumerate(own)}
            Path(BITS_FILE).write_text(json.dumps(tables if len(own) > 1 else tables["0"]))
            words += [self._needed("weight_bits", "--weight_bits_table", "-bt"), BITS_FILE]
        if request.extensions:
            words += [self._needed("extensions", "--extensions", "--graph_extensions"), *request.extensions]
        if request.simulate and "--sim_dfp" in self._offered:
            words.append("--sim_dfp")
        return [*words, *request.arguments]

    @cached_property
    def _offered(self) -> set[str]:
        """The flags that this mx_nc lists in its help."""
        plain = re.sub(r"\x1b\[[0-9;]*m", "", run_program([*self._request.command, "--help"]).said)
        return set(re.findall(r"(?<![\w-])--?\w+", plain))

    def _needed(self, key: str, *spellings: str) -> str:
        """Returns the first spelling of a flag that this mx_nc has, or refuses the setting `key`."""
        for flag in spellings:
            if flag in self._offered:
                return flag
        raise BuildError(
            f"`{key}` needs the flag {spellings[0]}, which mx_nc {self._request.version} lacks.",
            "Use a newer SDK, or remove that key from [targets.memryx].",
        )
