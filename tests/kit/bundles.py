"""Opens bundles, and packs them again as someone who has tampered with them would."""

import hashlib
import io
import json
import tarfile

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
