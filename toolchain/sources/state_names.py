"""Tells by names which output an input is the state of, and words the refusal of a state that nobody carries."""

import json
import re
from collections.abc import Iterable, Mapping

from toolchain.errors import BuildError

STATE_WORD = re.compile(r"state|hidden|cache|memory")
# What tells the two ends of one state apart, as in state and stateN, h0 and hn, r1i and r1o, or c_in and new_c.
END_WORD = re.compile(r"input|output|initial|final|present|past|prev|next|last|new|out|in|[^a-z]")
END_LETTER = re.compile(r"(?<=.)[ion]+$")
BARE_KEY = re.compile(r"[A-Za-z0-9_-]+")


def are_named_alike(state: str, output: str) -> bool:
    if STATE_WORD.search(state.lower()) and STATE_WORD.search(output.lower()):
        return True
    return _have_one_stem(state, output)


def paired(candidates: Mapping[str, Iterable[str]]) -> dict[str, str]:
    """Gives each input a different one of its candidate outputs: that with the nearest name, or else the first."""
    pairs = [(state, output) for state, outputs in candidates.items() for output in outputs]
    chosen: dict[str, str] = {}
    for state, output in sorted(pairs, key=lambda pair: _likeness(*pair), reverse=True):
        if state not in chosen and output not in chosen.values():
            chosen[state] = output
    return {state: chosen[state] for state in candidates if state in chosen}


def uncarried(model: str, pairs: Mapping[str, str], *, sign: str) -> BuildError:
    """Words the refusal, with the lines that would carry each state. `sign` says how it shows that nothing does."""
    state, output = next(iter(pairs.items()))
    return BuildError(
        f"{model} keeps state: its output {output!r} is the next value of its input {state!r}, {sign}.",
        "If each sample is a whole sequence from which nothing is carried on, leave the state out of `outputs`.\n"
        f"To carry it from step to step along each recording, add to models.toml:\n{tables_for(model, pairs)}",
    )


def tables_for(model: str, pairs: Mapping[str, str]) -> str:
    """Writes the lines of models.toml that feed each of these inputs from its output."""
    tables = [f"[models.{_key(model)}.feed.{_key(name)}]\nfrom = {json.dumps(each)}" for name, each in pairs.items()]
    return "\n".join(tables)


def _likeness(state: str, output: str) -> tuple[bool, bool, bool]:
    has_same_numbers = re.findall(r"\d+", state) == re.findall(r"\d+", output)
    return _have_one_stem(state, output), are_named_alike(state, output), has_same_numbers


def _have_one_stem(state: str, output: str) -> bool:
    return _stem(state) != "" and _stem(state) == _stem(output)


def _stem(name: str) -> str:
    return END_LETTER.sub("", END_WORD.sub("", name.lower()))


def _key(name: str) -> str:
    return name if BARE_KEY.fullmatch(name) else json.dumps(name)
