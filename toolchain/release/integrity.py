"""Holds a bundle's files to its manifest and its checksums, and those two to each other."""

import re
from pathlib import Path

from toolchain.errors import BuildError
from toolchain.records.manifest import Manifest
from toolchain.release.contents import MANIFEST, SUMS, Contents, checksum_lines, read_bundle


def intact(bundle: Path) -> tuple[Contents, Manifest]:
    """The contents and the manifest of a bundle that has no fault."""
    contents = read_bundle(bundle)
    problems = faults(contents)
    manifest = contents.manifest()
    if problems or manifest is None:
        lines = (f"  {name if name.isprintable() else ascii(name)}: {what}" for name, what in problems.items())
        raise BuildError("\n".join([f"{bundle} is not as it was released.", *lines]), "Get it again from its maker.")
    return contents, manifest


def faults(contents: Contents) -> dict[str, str]:
    """For each file at fault: `changed`, `missing` or `extra`."""
    found = contents.digests
    sums = contents.indexes.get(SUMS, b"").decode(errors="replace")
    summed = {name: digest for digest, name in re.findall(r"^([0-9a-f]{64})  (.+)$", sums, re.MULTILINE)}
    manifest = contents.manifest()
    files = [*(each for model in manifest.models for each in model.files), *manifest.files] if manifest else []
    listed = {each.path: each.sha256 for each in files}
    # SHA256SUMS vouches for the manifest, and the manifest for all else. Where they disagree on the manifest,
    # either may be the one that changed.
    vouched = manifest is not None and summed.get(MANIFEST) == found[MANIFEST]
    expected = listed if vouched or (manifest and MANIFEST not in summed) else summed
    problems = {name: f"extra ({what})" for name, what in contents.irregular.items()}
    for name in {**expected, **found}.keys() - {MANIFEST, SUMS} - problems.keys():
        if name not in found:
            problems[name] = "missing"
        elif name not in expected:
            problems[name] = "extra"
        elif found[name] != expected[name]:
            problems[name] = "changed"

    if MANIFEST not in found:
        problems[MANIFEST] = "missing"
    elif manifest is None or (MANIFEST in summed and not vouched):
        problems[MANIFEST] = f"changed, or its line in {SUMS} has" if manifest else "changed"
    if SUMS not in found:
        problems[SUMS] = "missing"
    elif checksum_lines(summed) != sums or (expected is listed and summed != listed | {MANIFEST: found[MANIFEST]}):
        problems[SUMS] = "changed"
    return dict(sorted(problems.items()))
