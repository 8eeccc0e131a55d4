"""From `edgekiln init` to a bundle that gives the answers of `edgekiln run`, for a model with two pictures."""

import json
import tarfile

import numpy as np
from PIL import Image

from kit import models
from toolchain.board.bundles import load

PICTURE = [1, 3, 16, 16]


def test_a_list_of_pairs_gives_each_input_its_own_picture(project, tmp_path):
    nodes = [("Sub", "left right", "gap"), ("Conv", "gap w", "disparity")]
    ends = {"left": PICTURE, "right": PICTURE}, {"disparity": [1, 1, 16, 16]}
    models.save(models.graph(nodes, *ends, {"w": np.ones((1, 3, 1, 1))}), project / "stereo.onnx")
    random = np.random.default_rng(0)
    for number in range(32):
        wide = Image.fromarray(random.integers(0, 256, (4, 5, 3), np.uint8)).resize((20, 16), Image.BICUBIC)
        wide.crop((0, 0, 16, 16)).save(project / f"l{number}.png")
        wide.crop((4, 0, 20, 16)).save(project / f"r{number}.png")
    project.write("dataset.txt", "".join(f"l{number}.png r{number}.png\n" for number in range(32)))

    told = project.edgekiln("init", "stereo.onnx", "--data", "dataset.txt")
    assert "[models.stereo.feed.right]  # GUESS: it takes file 2 of each line" in told
    project.append('[targets.onnx]\nprecision = "float32"').doit("build")
    (shown,) = json.loads(project.edgekiln("run", "stereo", "right=r0.png", "l0.png", "--json").splitlines()[-1])
    assert shown["inputs"] == {"left": "l0.png", "right": "r0.png"}
    assert "takes 2 files for each sample" in project.edgekiln("run", "stereo", "l0.png", ok=False)

    with tarfile.open(next((project / "artifacts/release").glob("*.tar.gz"))) as archive:
        archive.extractall(tmp_path / "unpacked", filter="data")
    (bundle,) = (tmp_path / "unpacked").iterdir()
    assert "python3 predict.py left=left.jpg right=right.jpg" in (bundle / "README.md").read_text()
    with load(bundle) as model:
        (answer,) = model({"left": project / "l0.png", "right": project / "r0.png"})
    assert np.abs(answer["values"]).max() > 0.1
    np.testing.assert_allclose(answer["values"], shown["answers"][0]["values"], atol=1e-5)
