"""The tvm target, through the real compiler."""

import pytest

from kit.project import Project


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tvm")
    project = Project(folder / "project", folder / "store").with_colours().edit('["onnx"]', '["tvm"]')
    project.doit("build")
    return project


def test_the_host_variant_is_validated_and_bundled(built):
    result = built.results()["net", "tvm-host-float32"]
    assert (result["status"], result["evidence"], result["value"]) == ("passed", "host", 1)
    assert built.bundles() == ["colours-1.0-tvm-host-float32.tar.gz"]
    assert built.doit("build").built == set()
