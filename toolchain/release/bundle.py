"""Packs one variant's models with all that describes and checks them. The same content gives the same bytes."""

import gzip
import json
import tarfile
import textwrap
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from toolchain.board.script import join
from toolchain.engine.digests import sha256_of
from toolchain.engine.files import read_json, under
from toolchain.engine.worker import tracked, warn
from toolchain.errors import BuildError, some
from toolchain.release.attestations.bom import bill_of_materials
from toolchain.release.attestations.provenance import provenance
from toolchain.release.attestations.toolchains import toolchains_of
from toolchain.release.card import model_card
from toolchain.release.contents import MANIFEST, SCHEMA, SUMS, checksum_lines
from toolchain.release.known import write_known_answers
from toolchain.release.manifest import listing, model_entry

SELF_TEST = "selftest.py"


def pack(
    out: Path,
    shipped: Mapping[str, Path],
    facts: Mapping[str, Path],
    script: Mapping[str, Path],
    header: dict[str, Any],
    models: dict[str, Any],
) -> str:
    """`shipped` and `facts` have a folder for each model. `script` has the modules of the self-test."""
    members: dict[str, Path] = {}
    entries, toolchains = [], {}
    placed: dict[tuple[str, str], str] = {}
    names = _releasable(list(models), facts)
    for name in tracked(names, "packing", len(names)):
        own, known = under(shipped, f"{name}/"), under(facts, f"{name}/")
        paths = {file: f"{name}/{file}" for file in own}
        if "holds" in (artifact := read_json(known["artifact.json"])):  # such a file is stored once
            file = artifact["file"]
            paths[file] = placed.setdefault((file, sha256_of(own[file])), paths[file])
        entry, answers = model_entry(name, models[name], known, own, paths), Path(f"{name}.npz")
        test = write_known_answers(answers, known, entry, models[name]["self_test"])
        files = {paths[file]: path for file, path in own.items()} | {f"{name}/selftest.npz": answers}
        toolchains[name] = toolchains_of(known)
        entry["lineage"]["toolchains"] = {each.name: each.lock for each in toolchains[name]}
        entries.append(entry | {"self_test": {"file": f"{name}/selftest.npz", **test}, "files": listing(files)})
        members |= files

    reproducible = all(each["reproducible"] for each in entries)
    manifest = {"schema": SCHEMA, **header, "reproducible": reproducible, "models": entries}
    general = {
        "README.md": _written("README.md", model_card(manifest, script["runtime"])),
        SELF_TEST: _written(SELF_TEST, _self_test(script)),
        "bom.cdx.json": _written("bom.cdx.json", bill_of_materials(manifest, toolchains)),
    }
    general["provenance.json"] = _written("provenance.json", provenance(manifest, listing(members | general)))
    members = {MANIFEST: _written(MANIFEST, manifest | {"files": listing(general)}), **general, **members}
    members[SUMS] = _written(SUMS, checksum_lines({name: sha256_of(path) for name, path in members.items()}))

    stem = "-".join((header["project"]["name"], header["project"]["version"], header["variant"]))
    bundle = out / "dist" / f"{stem}.tar.gz"
    bundle.parent.mkdir()
    _archive(bundle, stem, members)
    (out / "models.json").write_text(json.dumps(names))
    return f"{bundle.name}, {bundle.stat().st_size / 1e6:.1f} MB"


def _releasable(passed: list[str], facts: Mapping[str, Path]) -> list[str]:
    """A file that holds several models is released only if all of them passed."""
    kept = []
    for name in passed:
        holds = read_json(facts[f"{name}/artifact.json"]).get("holds", ())
        if failed := [other for other in holds if other not in passed]:
            problem = f"{name} is not released: its compiled file also holds {some(failed)}, which did not pass."
            warn(problem)
        else:
            kept.append(name)
    if not kept:
        raise BuildError(problem, "Mend that model, or compile them apart.")
    return kept


def _self_test(modules: Mapping[str, Path]) -> str:
    heading, future, rest = join(*modules.values()).partition("from __future__ import annotations\n\n")
    imports, _, bodies = rest.partition("\n\n")
    return (
        f"#!/usr/bin/env python3\n{heading}{future}try:\n{textwrap.indent(imports, '    ')}\n"
        "except ImportError as error:\n"
        '    raise SystemExit(f"The self-test cannot start: {error}. README.md says what it needs.") from None\n\n'
        f'{bodies}\n\nif __name__ == "__main__":\n    raise SystemExit(main(Runtime))\n'
    )


def _written(name: str, content: str | Mapping[str, Any]) -> Path:
    text = content if isinstance(content, str) else json.dumps(content, indent=2) + "\n"
    Path(name).write_text(text, encoding="utf-8", errors="replace")
    return Path(name)


def _archive(bundle: Path, stem: str, members: Mapping[str, Path]) -> None:
    """With no time, owner or permission from this machine."""
    with (
        gzip.GzipFile(bundle, "wb", compresslevel=6, mtime=0) as packed,
        tarfile.open(fileobj=packed, mode="w") as tar,
    ):
        for name, path in members.items():
            member = tarfile.TarInfo(f"{stem}/{name}")
            member.size, member.mode = path.stat().st_size, 0o755 if name == SELF_TEST else 0o644
            with path.open("rb") as file:
                tar.addfile(member, file)
