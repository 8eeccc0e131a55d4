"""FSRCNN goes from `init` to a Rockchip bundle with no edit, and keeps what it gains over resizing."""

import json

import cv2
import pytest
from PIL import Image

PICTURES = 48


def write_pairs(corpus, folder):
    """Names them as DIV2K does. Some targets are a pixel larger than twice their input."""
    for name in ("HR", "LR"):
        (folder / name).mkdir(parents=True)
    for number, file in enumerate(sorted((corpus / "coco/validation/images").glob("*.jpg"))[:PICTURES]):
        large = Image.open(file).convert("RGB")
        width = large.width // 2
        height = large.height // 2
        small = large.crop((0, 0, 2 * width, 2 * height)).resize((width, height), Image.BICUBIC)
        large.save(folder / f"HR/{number:04}.png", compress_level=1)
        small.save(folder / f"LR/{number:04}x2.png", compress_level=1)


def psnr_of_luma(image, target):
    ours = cv2.cvtColor(image, cv2.COLOR_BGR2GRAY)
    return cv2.PSNR(ours, cv2.cvtColor(target[: len(ours), : ours.shape[1]], cv2.COLOR_BGR2GRAY))


@pytest.mark.thorough
@pytest.mark.parametrize(("data", "metric"), [("pairs", "psnr"), ("pairs/LR", "agreement")])
def test_fsrcnn_needs_no_edit(project, corpus, data, metric):
    write_pairs(corpus, project / "pairs")
    print(project.edgekiln("init", corpus / "models/fsrcnn_x2.pb", "--data", data, "--targets", "rknn"))
    print(project.doit("build").text)
    (result,) = project.results().values()
    assert (result["status"], result["metric"]) == ("passed", metric)
    assert project.bundles()
    if metric == "psnr":
        assert result["reference"] > result["details"]["psnr_of_resizing"]["value"] + 0.5
        assert result["value"] > result["reference"] - 0.3

    small = project / "pairs/LR/0003x2.png"
    (shown,) = json.loads(project.edgekiln("run", result["model"], small, "--json").splitlines()[-1])
    target = cv2.imread(str(project / "pairs/HR/0003.png"))
    resized = cv2.resize(cv2.imread(str(small)), None, fx=2, fy=2, interpolation=cv2.INTER_CUBIC)
    assert psnr_of_luma(cv2.imread(str(project / shown["output"])), target) > psnr_of_luma(resized, target) + 0.3
