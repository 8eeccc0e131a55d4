"""docs/tutorial.md, command by command, on a real checkpoint."""

import ast
import json
import os
import re
import shutil
import subprocess
from types import SimpleNamespace

import onnx
import pytest
import yaml
from PIL import Image

from kit.arm import Program, Replay
from kit.bundles import laid_out, manifest_of, members
from kit.project import BIN, REPOSITORY
from toolchain.board.interpreter import Interpreter
from toolchain.board.steps import Tail
from toolchain.data.workers.tensor_file import TensorFile
from toolchain.records.files import read_class_names

TEXT = (REPOSITORY / "docs/tutorial.md").read_text()


def test_from_a_checkpoint_to_a_picture_from_the_bundle(project, corpus):
    (project / "dodo.py").unlink()
    shutil.copy(corpus / "models/yolo11n.pt", project / "best.pt")
    shutil.copy(min((corpus / "coco/people").rglob("*.jpg")), project / "photo.jpg")
    noted = {each.key: each.value for each in onnx.load(corpus / "models/yolo11n.onnx").metadata_props}
    splits = {"path": str(corpus / "coco"), "train": "calibration", "val": "validation/images"}
    project.write("data.yaml", yaml.dump(splits | {"names": ast.literal_eval(noted["names"])}))

    variables = os.environ | project.variables | {"PATH": f"{BIN}:{os.environ['PATH']}"}
    printed = []
    for commands in re.findall(r"(?s)```sh\n(.*?)```", TEXT):
        lines = [line for line in commands.splitlines() if not re.search(r"pip install|venv|on the board", line)]
        command = ["bash", "-ec", "\n".join(lines)]
        ended = subprocess.run(command, cwd=project.root, env=variables, capture_output=True, text=True)
        assert ended.returncode == 0, ended.stdout + ended.stderr
        printed.append(ended.stdout)

    assert "# GUESS" not in (project / "models.toml").read_text()
    for result in project.results().values():
        assert result["reference"] == pytest.approx(0.342, abs=0.005) and result["value"] >= 0.322
        assert (result["status"], result["warnings"], result.get("fallback")) == ("passed", [], None)
    assert len(project.bundles()) == 2 and "The self-test passed." in "".join(printed)
    assert (
        sum(bool(re.search(r"cat  0\.[89]\d  box 13\d,18\d to 52\d,34\d", each)) for each in printed) == 2
    )  # from `run` and the bundle
    assert Image.open(project / "found.jpg").size == Image.open(project / "photo.jpg").size
    stored = project.stored("infer:rknn:best:rk3588", "outputs.bin")
    assert 20 * stored.stat().st_size <= 128 * sum(each.nbytes for each in next(iter(TensorFile(stored))).values())
    assert_c_finds_pythons_boxes(project, TensorFile(stored))


def assert_c_finds_pythons_boxes(project, simulated):
    name = "best-0.1.0-rknn-rk3588"
    bundle = laid_out(members(project, name), project / name)
    (entry,) = manifest_of(project, name)["models"]
    # C reads the cut outputs directly. Python is made to take the long way, through the tail.
    assert entry["decoding"].pop("direct_head")
    interpret = Interpreter(
        entry["decoding"], SimpleNamespace(**entry["inputs"][0]["image"]), read_class_names(bundle / entry["labels"])
    )
    tail = Tail(json.loads((bundle / entry["host_steps"]).read_text()))
    replay = Replay(project / "replay", entry)
    program = Program(bundle / "best/c", "aarch64", replay)
    Image.new("RGB", (640, 480)).save(project / "any.ppm")
    for outputs in simulated:
        replay.answer(outputs)
        program.assert_answers(project / "any.ppm", interpret(tail(outputs), 640, 480))
