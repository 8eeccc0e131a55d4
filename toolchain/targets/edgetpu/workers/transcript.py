"""Reads what edgetpu_compiler prints, and what it writes to its .log files."""

import re
from dataclasses import dataclass

MAPPED = "Mapped to Edge TPU"
AFTER_THE_CUT = "More than one subgraph is not supported"  # a consequence of some other row
UNITS = {"B": 1, "KiB": 2**10, "MiB": 2**20}
MEMORY = {
    "cached": "On-chip memory used for caching model parameters",
    "free": "On-chip memory remaining for caching model parameters",
    "streamed": "Off-chip memory used for streaming uncached model parameters",
}

TOO_LARGE = "Compilation failed due to large activation tensors in model"
SMALLER = "Use a smaller input, `cut` the model earlier, or set `search = true`."
TOO_NEW = "That operator is newer than the compiler. Replace it, or `cut` the model before it."
# The first line that matches gives the cause.
FAILURES = {
    r"Didn't find op for builtin opcode '\w+' version '\d+'": TOO_NEW,
    r"Op builtin_code out of range: \d+": TOO_NEW,
    r"only supports static-sized tensors with a graph that has dynamic-sized tensors": "Fix the shape of every input.",
    r"Model not quantized": "Compilers before 16.0 say so of files from newer converters. Use 16.0.",
    TOO_LARGE: SMALLER,
    r"Compilation timeout\. .*": f"Raise `timeout` under [targets.edgetpu]. Or: {SMALLER}",
    r"Compilation failed: .+": SMALLER,
    r"libc\+\+abi: .+": SMALLER,
    r"Internal compiler error": SMALLER,
}


@dataclass(frozen=True)
class Row:
    operator: str
    count: int
    status: str


def read_rows(text: str) -> list[Row]:
    table = re.split(r"(?m)^Operator +Count +Status\s*$", text)[1:]
    found = re.findall(r"(?m)^([A-Z][A-Z0-9_]*) +(\d+) +(\S.*?)\s*$", "".join(table))
    return [Row(operator=operator, count=int(count), status=status) for operator, count, status in found]


def blockers(rows: list[Row]) -> list[str]:
    """Describes the rows that keep operators off the chip. Any status that we do not know counts as such."""
    return [f"{row.count} {row.operator}: {row.status}" for row in rows if row.status not in (MAPPED, AFTER_THE_CUT)]


def block_about(said: str, file: str) -> str:
    """Returns the lines on one compiled file, of a run that may have written several."""
    blocks = re.split(r"(?m)^Input model: ", said)[1:]
    names_the_file = re.compile(rf"(?m)^Output model: (.*/)?{re.escape(file)}\s*$")
    return next((block for block in blocks if names_the_file.search(block)), "")


def read_memory(block: str) -> dict[str, int]:
    """Returns the bytes of cached and of streamed weights, and the cache that is free, as far as the block says."""
    memory = {}
    for key, line in MEMORY.items():
        if match := re.search(rf"{line}: (\d+\.\d+)(B|KiB|MiB)", block):
            number, unit = match.groups()
            memory[key] = round(float(number) * UNITS[unit])
    return memory


def last_attempt(said: str) -> str:
    """Returns what the compiler said of its last attempt, since a good search prints failures on its way."""
    return said.rpartition("Try to compile segment with")[2]


def reports_failure(said: str) -> bool:
    """Says whether the compiler's last verdict is a failure."""
    verdicts = re.findall(r"Compilation failed|Aborting!|Compilation succeeded!|compiled successfully", said)
    return bool(verdicts) and verdicts[-1] in ("Compilation failed", "Aborting!")


def is_too_large(said: str) -> bool:
    return TOO_LARGE in said and reports_failure(said)


def explain(said: str) -> tuple[str, str] | None:
    """Returns the compiler's own words for why it failed, and a cure."""
    text = last_attempt(said)
    for pattern, cure in FAILURES.items():
        if match := re.search(pattern, text):
            return match[0].strip(), cure
    return None
