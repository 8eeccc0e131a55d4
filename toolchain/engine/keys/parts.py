"""A step's key, and the parts that explain why two keys differ."""

import hashlib
import json
from collections.abc import Callable, Iterator, Mapping
from dataclasses import field
from functools import cache, cached_property
from pathlib import Path

from toolchain.addresses import without_secrets_in
from toolchain.engine.environments import Environment
from toolchain.engine.graph import Step
from toolchain.engine.keys.code import WorkerCode
from toolchain.engine.keys.hashes import FileHashes
from toolchain.engine.keys.libraries import host_versions
from toolchain.engine.tools import Tool
from toolchain.errors import BuildError, abbreviate
from toolchain.records.codec import Files
from toolchain.records.frozen import Frozen

FORMAT = 4  # raised whenever keys are made another way, so that no older result is taken for a newer one
LONGEST_SHOWN_VALUE = 40
LONG_LISTING = 32  # files, from which it pays to remember their hash


class Listing(Frozen):
    """The hashes of files by name, in order. Many steps share one, so it is hashed once."""

    hashes: Mapping[str, str]

    @cached_property
    def sha256(self) -> str:
        return _sha256(list(self.hashes.items()))


class KeyParts(Frozen):
    """All that a key is a hash of. The parts are kept, to tell the user what has changed."""

    facts: Mapping[str, str] = field(default_factory=dict)  # a phrase for people, and its value
    inputs: Mapping[str, Listing] = field(default_factory=dict)
    code: Listing = field(default_factory=lambda: Listing({}))

    @cached_property
    def key(self) -> str:
        inputs = {name: each.sha256 for name, each in self.inputs.items()}
        return _sha256([FORMAT, self.facts, inputs, self.code.sha256])

    def spelled_out(self) -> dict[str, str]:
        """Returns the key's parts by phrase, with a phrase for every file."""
        phrases = dict(self.facts)
        for name, listing in self.inputs.items():
            phrases |= {f"{name} file {member}": sha256 for member, sha256 in listing.hashes.items()}
            phrases[f"the order of {name}"] = _sha256(list(listing.hashes))
        return phrases | {f"code in {file}": sha256 for file, sha256 in self.code.hashes.items()}


class Keys:
    """Makes the keys of steps, and remembers the parts that many steps share."""

    def __init__(
        self,
        hashes: FileHashes,
        stored_as: Callable[[Path], str | None] = lambda _: None,
        version_of: Callable[[Tool], str] = lambda tool: tool.version,
    ) -> None:
        """Prepares to make keys.

        `stored_as` gives the sha256 of a file of the store. Neither such a file nor a tool need be on this machine.
        """
        self._hashes = hashes
        self._stored_as = stored_as
        self._version_of = version_of
        self._workers = WorkerCode(hashes)
        self._code: dict[tuple[str, ...], Listing] = {}
        self._host_versions = cache(lambda modules: host_versions(self._workers.libraries(*modules)))
        self._toolchains: dict[Environment, str] = {}
        self._listings: dict[int, tuple[Files, Listing]] = {}

    def key_parts(self, step: Step, *, afresh: bool = False) -> KeyParts:
        """Gathers all that a step's key is made of.

        A long mapping of files that was seen before is looked at again only if `afresh` is set.
        """
        modules = step.code
        if modules not in self._code:
            self._code[modules] = Listing(self._workers.of(*modules))
        if step.environment not in self._toolchains:
            self._toolchains[step.environment] = step.environment.identity
        facts = {f"option {name}": _brief(value) for name, value in step.options.items()}
        for name, given in step.inputs.items():
            if isinstance(given, Path):
                facts[f"input {name}"] = self.sha256(given)
        facts["the toolchain"] = self._toolchains[step.environment]
        facts["the worker"] = step.worker
        if step.tool:
            facts[f"the version of {step.tool.program}"] = self._version_of(step.tool)
        if step.environment.lock is None:
            facts |= {f"the version of {name}": version for name, version in self._host_versions(modules).items()}
        inputs = {
            name: self._listing(files, afresh)
            for name, files in step.inputs.items()
            if files is not None and not isinstance(files, Path)
        }
        return KeyParts(facts=facts, inputs=inputs, code=self._code[modules])

    def require_same_code(self, step: Step) -> None:
        """Refuses a result if the worker's code was edited after its key was made. It may have run either version."""
        if path := self._workers.edited(*step.code):
            raise BuildError(f"{path} was edited during the build.", "Build again.")

    def sha256(self, path: Path) -> str:
        return self._stored_as(path) or self._hashes.of(path)

    def _listing(self, files: Files, afresh: bool) -> Listing:
        if not afresh and id(files) in self._listings:
            return self._listings[id(files)][1]
        listing = Listing({name: self.sha256(path) for name, path in files.items()})
        if len(files) >= LONG_LISTING:
            self._listings[id(files)] = files, listing  # holding the mapping keeps its id from being used again
        return listing


def input_files(step: Step) -> Iterator[tuple[str, Path]]:
    """Yields each file that a step reads, with the phrase that stands for it among the key's parts."""
    for name, given in step.inputs.items():
        if isinstance(given, Path):
            yield f"input {name}", given
        elif given is not None:
            for member, path in given.items():
                yield f"{name} file {member}", path


def differences(old: Mapping[str, str], new: Mapping[str, str]) -> dict[str, str]:
    """Returns a sentence for each part of a key that differs."""
    changes = {}
    for phrase in {**new, **old}:
        before = old.get(phrase)
        now = new.get(phrase)
        if before is None:
            changes[phrase] = f"{phrase} was added"
        elif now is None:
            changes[phrase] = f"{phrase} was removed"
        elif before != now:
            is_setting = phrase.startswith(("option", "the version"))
            if is_setting and max(len(before), len(now)) <= LONGEST_SHOWN_VALUE:
                changes[phrase] = f"{phrase} changed from {without_secrets_in(before)} to {now}"
            else:
                changes[phrase] = f"{phrase} changed"
    # A file that comes or goes changes the order too, which goes without saying.
    besides_order = {phrase: text for phrase, text in changes.items() if not phrase.startswith("the order")}
    return besides_order or changes


def explain_changes(changes: Mapping[str, str]) -> str:
    """Sums up the changes in one line.

    Several files of code count as one change: after an upgrade many differ, and naming them helps nobody.
    """
    code = [text for phrase, text in changes.items() if phrase.startswith("code in ")]
    others = [text for text in changes.values() if text not in code]
    if len(code) > 1:
        code = ["edgekiln's code changed"]
    return abbreviate(others + code, 2) or "edgekiln changed"


def _brief(value: object) -> str:
    """Returns an option as JSON, or a hash of that if it is long.

    A mapping's order counts, since the worker sees it.
    """
    text = json.dumps(value, default=lambda path: path.written)
    return text if len(text) <= LONGEST_SHOWN_VALUE else hashlib.sha256(text.encode()).hexdigest()


def _sha256(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()
