"""Bad input gives one message that names the file and the cure, before any toolchain is installed."""

import shutil

import pytest


def spoil_image(project):
    data = (project / "val/04.bmp").read_bytes()
    (project / "val/04.bmp").write_bytes(data[: len(data) // 2])


def empty_folder(project):
    shutil.rmtree(project / "cal")
    project.write("cal/Thumbs.db", "litter")


FAULTS = {
    "Wrong checksum: net.onnx has SHA-256": lambda p: p.edit("task =", f'sha256 = "{"0" * 64}"\ntask ='),
    "unknown key 'calibraton' in [models.net]. Did you mean 'calibration'?": lambda p: p.edit(
        "calibration", "calibraton"
    ),
    "unknown chip 'rk3589'. Did you mean 'rk3588'?": lambda p: p.append('[targets.rknn]\nchips = ["rk3589"]'),
    "The dataset 'cal' (cal) holds no images.": empty_folder,
    "val/04.bmp is not a readable image": spoil_image,
    "crops would make over 100,000 samples": lambda p: p.edit('source = "cal"', 'source = "cal"\ncrops = 100000000'),
    "cal does not exist": lambda p: shutil.rmtree(p / "cal"),
    "The model net.onnx does not exist": lambda p: (p / "net.onnx").unlink(),
    "net.onnx is a Git LFS pointer": lambda p: p.write("net.onnx", "version https://git-lfs.github.com/spec/v1\n"),
    "labels.csv gives no label for 05.bmp": lambda p: p.edit("05.bmp,2\n", "", "labels.csv"),
    "are inside its `source`, so they count as images": lambda p: p.edit("labels.csv", "val").edit(
        "classification", "segmentation"
    ),
    "there is no own.py beside it": lambda p: p.edit("task =", 'metric = "own:score"\ntask ='),
}


@pytest.mark.parametrize("message", FAULTS)
def test_refused_before_heavy_work(colours, tmp_path, message):
    colours.variables["EDGEKILN_ENVS"] = str(tmp_path / "envs")
    colours.edit('["onnx"]', '["onnx", "rknn"]')
    FAULTS[message](colours)
    outcome = colours.doit("build", ok=False)
    assert outcome.text.count(message) == 1, outcome.text
    assert len(outcome.having("failed")) == 1
    assert not (tmp_path / "envs").exists()
