"""examples/faces, in Rockchip's simulator."""

import shutil

import pytest

from kit.project import REPOSITORY


@pytest.mark.thorough
def test_yunet_then_mobilefacenet_keeps_the_embeddings(project, corpus):
    shutil.copy(REPOSITORY / "examples/faces/models.toml", project.root)
    for name in ("yunet_n_320_320.onnx", "mobilefacenet.onnx"):
        shutil.copy(corpus / "models" / name, project.root)
    for folder in ("calibration", "validation/images"):
        shutil.copytree(corpus / "coco" / folder, project / "photos" / folder)

    project.doit("build")

    assert project.bundles() == ["faces-1.0.0-rknn-rk3588.tar.gz"]
    assert project.results()["faces", "rknn-rk3588"]["details"]["cosine"]["value"] >= 0.97
