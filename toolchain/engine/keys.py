"""A step's key, and the ingredients that explain why two keys differ."""

import hashlib
import json
from collections.abc import Iterator, Mapping
from pathlib import Path

from toolchain.engine.code import worker_code
from toolchain.engine.digests import Digests
from toolchain.engine.graph import Step
from toolchain.errors import some

Ingredients = Mapping[str, str]  # a phrase for people, and its value

LONGEST_SHOWN_VALUE = 40


class Keys:
    def __init__(self, digests: Digests) -> None:
        self._digests = digests
        self._code: dict[str, dict[str, str]] = {}

    def ingredients(self, step: Step) -> Ingredients:
        module = step.worker.partition(":")[0]
        if module not in self._code:
            self._code[module] = worker_code(module, self._digests)
        return {
            **{f"option {name}": _brief(value) for name, value in step.options.items()},
            **{phrase: self._digests.of(path) for phrase, path in input_files(step)},
            **{
                f"the order of {name}": _sha256(list(files))
                for name, files in step.inputs.items()
                if isinstance(files, Mapping)
            },
            **{f"code in {file}": digest for file, digest in self._code[module].items()},
            "the toolchain": step.environment.identity,
            "the worker": step.worker,
            **({f"the version of {step.tool.program}": step.tool.version} if step.tool else {}),
        }


def input_files(step: Step) -> Iterator[tuple[str, Path]]:
    for name, given in step.inputs.items():
        if isinstance(given, Path):
            yield f"input {name}", given
        elif given is not None:
            yield from ((f"{name} file {member}", path) for member, path in given.items())


def key_of(ingredients: Ingredients) -> str:
    return _sha256(ingredients)


def differences(old: Ingredients, new: Ingredients) -> dict[str, str]:
    """A sentence for each ingredient that differs."""
    changes = {}
    for phrase in {**new, **old}:
        before, now = old.get(phrase), new.get(phrase)
        if before is None or now is None:
            changes[phrase] = f"{phrase} was {'added' if before is None else 'removed'}"
        elif before != now:
            legible = phrase.startswith(("option", "the version")) and max(len(before), len(now)) <= LONGEST_SHOWN_VALUE
            changes[phrase] = f"{phrase} changed" + (f" from {before} to {now}" if legible else "")
    # A file that comes or goes changes the order too, which goes without saying.
    return {phrase: text for phrase, text in changes.items() if not phrase.startswith("the order")} or changes


def explain(changes: Mapping[str, str]) -> str:
    """After an upgrade many files of code differ, and naming them helps nobody."""
    code = [text for phrase, text in changes.items() if phrase.startswith("code in ")]
    others = [text for text in changes.values() if text not in code]
    return some(others + (code if len(code) < 2 else ["edgekiln's code changed"]), 2)


def _brief(value: object) -> str:
    text = json.dumps(value, sort_keys=True)
    return text if len(text) <= LONGEST_SHOWN_VALUE else _sha256(value)


def _sha256(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()
