"""Holds a bundle's files to its manifest and its checksums, and those two to each other."""

import re
from pathlib import Path

from toolchain.errors import BuildError
from toolchain.records.manifest import Manifest
from toolchain.release.contents import MANIFEST, SUMS, Contents, checksum_lines, read_bundle


def intact(bundle: Path) -> tuple[Contents, Manifest]:
    """Returns the contents and the manifest of a bundle, and refuses one that has a fault."""
    contents = read_bundle(bundle)
    problems = faults(contents)
    manifest = contents.manifest()
    if problems or manifest is None:
        lines = (f"  {name if name.isprintable() else ascii(name)}: {what}" for name, what in problems.items())
        raise BuildError("\n".join([f"{bundle} is not as it was released.", *lines]), "Get it again from its maker.")
    return contents, manifest


def faults(contents: Contents) -> dict[str, str]:
    """Says of each file at fault whether it is `changed`, `missing` or `extra`."""
    found = contents.hashes
    sums = contents.indexes.get(SUMS, b"").decode(errors="replace")
    summed = {name: sha256 for sha256, name in re.findall(r"^([0-9a-f]{64})  (.+)$", sums, re.MULTILINE)}
    manifest = contents.manifest()
    listed = _hashes_in(manifest) if manifest else {}
    # SHA256SUMS vouches for the manifest, and the manifest for all else. Where they disagree on the manifest,
    # either may be the one that changed.
    is_disputed = MANIFEST in summed and summed[MANIFEST] != found.get(MANIFEST)
    trusts_manifest = manifest is not None and not is_disputed
    expected = listed if trusts_manifest else summed

    problems = {name: f"extra ({what})" for name, what in contents.irregular.items()}
    for name in (expected.keys() | found.keys()) - {MANIFEST, SUMS} - problems.keys():
        if name not in found:
            problems[name] = "missing"
        elif name not in expected:
            problems[name] = "extra"
        elif found[name] != expected[name]:
            problems[name] = "changed"

    if MANIFEST not in found:
        problems[MANIFEST] = "missing"
    elif manifest is None:
        problems[MANIFEST] = "changed"
    elif is_disputed:
        problems[MANIFEST] = f"changed, or its line in {SUMS} has"

    contradicts_manifest = trusts_manifest and summed != listed | {MANIFEST: found[MANIFEST]}
    if SUMS not in found:
        problems[SUMS] = "missing"
    elif checksum_lines(summed) != sums or contradicts_manifest:
        problems[SUMS] = "changed"
    return dict(sorted(problems.items()))


def _hashes_in(manifest: Manifest) -> dict[str, str]:
    files = [each for model in manifest.models for each in model.files]
    return {each.path: each.sha256 for each in [*files, *manifest.files]}
