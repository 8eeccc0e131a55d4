"""Packs one variant's files, a manifest and checksums. The same content gives the same bytes."""

import gzip
import json
import tarfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from toolchain.engine.digests import sha256_of
from toolchain.engine.files import read_json, under

MANIFEST_SCHEMA = 1


def pack(
    out: Path,
    shipped: Mapping[str, Path],
    facts: Mapping[str, Path],
    header: dict[str, Any],
    models: dict[str, Any],
) -> str:
    manifest = {
        "schema": MANIFEST_SCHEMA,
        **header,
        "models": [_entry(name, about, shipped, facts) for name, about in models.items()],
    }
    Path("manifest.json").write_text(json.dumps(manifest, indent=2) + "\n")
    members = {"manifest.json": Path("manifest.json"), **shipped}
    Path("SHA256SUMS").write_text("".join(f"{sha256_of(path)}  {name}\n" for name, path in members.items()))

    stem = "-".join((header["project"]["name"], header["project"]["version"], header["variant"]))
    bundle = out / "dist" / f"{stem}.tar.gz"
    bundle.parent.mkdir()
    with (
        gzip.GzipFile(bundle, "wb", compresslevel=6, mtime=0) as packed,
        tarfile.open(fileobj=packed, mode="w") as tar,
    ):
        for name, path in (members | {"SHA256SUMS": Path("SHA256SUMS")}).items():
            member = tarfile.TarInfo(f"{stem}/{name}")
            member.size = path.stat().st_size
            with path.open("rb") as file:
                tar.addfile(member, file)
    return f"{bundle.name}, {bundle.stat().st_size / 1e6:.1f} MB"


def _entry(name: str, about: dict[str, Any], shipped: Mapping[str, Path], facts: Mapping[str, Path]) -> dict[str, Any]:
    artifact, score = (read_json(facts[f"{name}/{file}"]) for file in ("artifact.json", "score.json"))
    del score["objections"], score["recovery"]
    files = [
        {"path": f"{name}/{file}", "sha256": sha256_of(path), "bytes": path.stat().st_size}
        for file, path in under(shipped, f"{name}/").items()
    ]
    paths = {key: f"{name}/{artifact[key]}" for key in ("file", "host_tail") if key in artifact}
    return {"name": name, **about, **artifact, **paths, "files": files, "validation": score}
