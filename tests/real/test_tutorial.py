"""docs/tutorial.md, command by command, on a real checkpoint."""

import ast
import os
import re
import shutil
import subprocess

import onnx
import pytest
import yaml
from PIL import Image

from kit.project import BIN, REPOSITORY
from toolchain.data.workers.tensor_file import TensorFile

TEXT = (REPOSITORY / "docs/tutorial.md").read_text()


def test_from_a_checkpoint_to_a_picture_from_the_bundle(project, corpus):
    (project / "dodo.py").unlink()
    shutil.copy(corpus / "models/yolo11n.pt", project / "best.pt")
    shutil.copy(min((corpus / "coco/people").rglob("*.jpg")), project / "photo.jpg")
    noted = {each.key: each.value for each in onnx.load(corpus / "models/yolo11n.onnx").metadata_props}
    splits = {"path": str(corpus / "coco"), "train": "calibration", "val": "validation/images"}
    project.write("data.yaml", yaml.dump(splits | {"names": ast.literal_eval(noted["names"])}))

    variables, printed = os.environ | project.variables | {"PATH": f"{BIN}:{os.environ['PATH']}"}, []
    for commands in re.findall(r"(?s)```sh\n(.*?)```", TEXT):
        lines = [line for line in commands.splitlines() if not re.search(r"pip install|venv|on the board", line)]
        command = ["bash", "-ec", "\n".join(lines)]
        ended = subprocess.run(command, cwd=project.root, env=variables, capture_output=True, text=True)
        assert ended.returncode == 0, ended.stdout + ended.stderr
        printed.append(ended.stdout)

    assert "GUESS" not in (project / "models.toml").read_text()
    for result in project.results().values():
        assert result["reference"] == pytest.approx(0.342, abs=0.005) and result["value"] >= 0.322
        assert (result["status"], result["warnings"], result.get("fallback")) == ("passed", [], None)
    assert len(project.bundles()) == 2 and "The self-test passed." in "".join(printed)
    assert sum(bool(re.search(r"person  0\.[5-9]\d  box", each)) for each in printed) == 2  # from `run` and the bundle
    assert Image.open(project / "found.jpg").size == Image.open(project / "photo.jpg").size
    stored = project.stored("infer:rknn:best:rk3588", "outputs.bin")
    assert 20 * stored.stat().st_size <= 128 * sum(each.nbytes for each in next(iter(TensorFile(stored))).values())
