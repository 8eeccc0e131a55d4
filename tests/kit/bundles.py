"""Opens bundles, and packs them again as someone who has tampered with them would."""

import hashlib
import io
import json
import os
import subprocess
import tarfile

import pytest

NAME = "colours-1.0-onnx-int8"


def bundle_of(project, name=NAME):
    return project / f"artifacts/release/{name}.tar.gz"


def members(project, name=NAME):
    with tarfile.open(bundle_of(project, name)) as tar:
        return {each.name.removeprefix(f"{name}/"): tar.extractfile(each).read() for each in tar}


def manifest_of(project, name=NAME):
    return json.loads(members(project, name)["manifest.json"])


def laid_out(files, folder):
    for name, data in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)
    return folder


def predicted(python, folder, model, images, *flags, **variables):
    """predict.py's answers for each image. `python` is a command."""
    command = [*python, folder / "predict.py", "--model", model, "--json", *flags, *images]
    ended = subprocess.run(command, capture_output=True, text=True, env=os.environ | variables, cwd=folder.parent)
    assert ended.returncode == 0, ended.stdout + ended.stderr
    return [json.loads(line)["answers"] for line in ended.stdout.splitlines() if line.startswith('{"image"')]


def assert_alike(ours, theirs, slack=1e-3):
    """Of answers in JSON."""
    if isinstance(theirs, dict | list):
        assert len(ours) == len(theirs)
        for key in theirs if isinstance(theirs, dict) else range(len(theirs)):
            assert_alike(ours[key], theirs[key], slack)
    else:
        assert ours == (pytest.approx(theirs, abs=slack) if isinstance(theirs, float) else theirs)


def packed(files, path, *more):
    with tarfile.open(path, "w:gz", compresslevel=1) as tar:
        for name, data in files.items():
            member = tarfile.TarInfo(f"{NAME}/{name}")
            member.size = len(data)
            tar.addfile(member, io.BytesIO(data))
        for member in more:
            tar.addfile(member)
    return path


def resealed(files, edit=lambda manifest: None):
    """With a manifest and checksums that agree with the files again."""
    manifest = json.loads(files["manifest.json"])
    edit(manifest)
    kept = {}
    for part in (manifest, *manifest["models"]):
        for each in part.get("files", ()):
            kept[each["path"]] = files[each["path"]]
            each |= {"sha256": hashlib.sha256(kept[each["path"]]).hexdigest(), "bytes": len(kept[each["path"]])}
    kept = {"manifest.json": json.dumps(manifest).encode(), **kept}
    sums = "".join(f"{hashlib.sha256(data).hexdigest()}  {name}\n" for name, data in kept.items())
    return kept | {"SHA256SUMS": sums.encode()}
