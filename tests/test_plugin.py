"""The plugin that docs/new-target.md spells out, installed as a package."""

import re
import subprocess
import sys
import tarfile

from kit.project import BIN, REPOSITORY


def test_the_documented_plugin_builds_validates_and_proves_itself(colours, tmp_path):
    source, installed = tmp_path / "plugin", tmp_path / "site"
    page = (REPOSITORY / "docs/new-target.md").read_text()
    for name, text in re.findall(r"```\w+\n# (\S+)\n(.*?)```", page, re.DOTALL):
        (source / name).parent.mkdir(parents=True, exist_ok=True)
        (source / name).write_text(text)
    subprocess.run(
        [BIN / "uv", "pip", "install", "-q", "--python", sys.executable, "--target", installed, source], check=True
    )
    colours.variables["PYTHONPATH"] = str(installed)

    colours.edit('["onnx"]', '["ort"]').append("[targets.ort]\nfuze = false")
    assert "Did you mean 'fuse'" in colours.doit("build", ok=False).text
    colours.edit("fuze", "fuse").doit("build")
    result = colours.results()["net", "ort"]
    assert (result["status"], result["value"], result["files"]) == ("passed", 1, ["net/ort/model.ort"])
    assert (colours / "artifacts/net/ort/model.ort").read_bytes()[4:8] == b"ORTM"

    with tarfile.open(colours / "artifacts/release/colours-1.0-ort.tar.gz") as bundle:
        bundle.extractall(tmp_path, filter="data")
    subprocess.run([sys.executable, "-I", tmp_path / "colours-1.0-ort/selftest.py"], check=True)

    workers = installed / "edgekiln_ort/workers.py"
    workers.write_text(workers.read_text().replace("ORT_DISABLE_ALL", "ORT_ENABLE_BASIC"))
    assert "edgekiln_ort/workers.py changed" in colours.doit("compile").steps["compile:ort:net"]["reason"]
