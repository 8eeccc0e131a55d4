"""A marker is planted in every path, address and name of a project. Nothing that leaves the machine may hold it."""

import hashlib
import shutil
import tarfile
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import onnx
import pytest

from kit import models
from kit.project import Project, colour_image
from toolchain.engine.remote.cache import VARIABLE as CACHE
from toolchain.engine.store.local import LAYOUT

MARKER = "zqx"
SECRET = "hunter2"  # in users, passwords and queries, which not even the terminal may show
PUBLISHED = ("report.html", "report.md", "junit.xml")
CLASSES = ("red", "green", "blue")

SETTINGS = """\
[datasets.cal]
source = "{web}/zqx-pictures.zip?token=zqx{secret}"

[datasets.val]
source = "{root}/zqx-val"
labels = "{root}/zqx-truth.csv"
classes = "zqx-classes.txt"

[models.net]
source = "{web}/zqx-moved.onnx?token=zqx{secret}"
task = "classification"
metric = "zqx_metric:score"
calibration = "cal"
validation = "val"
targets = ["onnx"]
input.preset = "unit"
quantize.recover = false
release.license_file = "zqx-licence.txt"

[models.local]
source = "zqx-models/zqx-net.onnx"
task = "classification"
validation = "val"
targets = ["onnx"]
input.preset = "unit"
onnx.precision = "float32"

[datasets.people]
source = "zqx-people"
labels = "zqx-people"

[models.faces]
source = "zqx-models/zqx-net.onnx"
task = "embedding"
validation = "people"
targets = ["onnx"]
input.preset = "unit"
onnx.precision = "float32"
"""
METRIC = """\
from toolchain.plugin import warn

DATA_FILES = ["zqx-tables"]


def score(outputs, reference, label):
    open("zqx-tables/zqx-costs.txt").read()
    warn(f"Look at zqx-shoot/zqx-01.bmp in zqx-shoot, zqx-truth.csv and {root}/zqx-val. zqx_metric says so.")
    return float(outputs["logits"].argmax() == label)
"""


class Handler(SimpleHTTPRequestHandler):
    def do_GET(self):
        if self.path.startswith("/zqx-web/zqx-moved"):
            self.send_response(302)
            self.send_header("Location", self.path.replace("moved", "net").replace("token", "signature"))
            self.end_headers()
        else:
            super().do_GET()

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def marked(tmp_path_factory):
    """The project after a build that passed and was pushed to a shared cache, and what that build printed."""
    folder = tmp_path_factory.mktemp("zqx-home")
    project = Project(folder / "zqx-project", folder / "zqx-store").without_replays()
    project.variables[CACHE] = str(folder / "zqx-shared")
    served = folder / "zqx-web"
    for each in (served, folder / "zqx-cal", project / "zqx-val/zqx-shoot", project / "zqx-models"):
        each.mkdir(parents=True)

    model = models.classifier()
    model.doc_string = model.graph.doc_string = model.graph.node[0].doc_string = "File /home/zqx/train.py, line 3"
    model.graph.name = "/home/zqx/runs/zqx-net"
    onnx.helper.set_model_props(model, {"description": "Trained on /home/zqx/data.yaml"})
    models.save(model, served / "zqx-net.onnx")
    onnx.save(
        model,
        project / "zqx-models/zqx-net.onnx",
        save_as_external_data=True,
        location="zqx-weights.bin",
        size_threshold=0,
    )

    rows = []
    for number in range(36):
        colour_image(number % 3, number).save(folder / f"zqx-cal/zqx-{number:02}.bmp")
        colour_image(number % 3, 100 + number).save(project / f"zqx-val/zqx-shoot/zqx-{number:02}.bmp")
        rows.append(f"zqx-shoot/zqx-{number:02}.bmp,{number % 3}\n")
        person = project / f"zqx-people/zqx-person-{number % 3}"
        person.mkdir(parents=True, exist_ok=True)
        colour_image(number % 3, 200 + number).save(person / f"zqx-{number:02}.bmp")
    shutil.make_archive(served / "zqx-pictures", "zip", folder, "zqx-cal")
    project.write("zqx-truth.csv", "".join(rows)).write("zqx-classes.txt", "\n".join(CLASSES))
    project.write("zqx-licence.txt", "All rights reserved.").write("zqx-tables/zqx-costs.txt", "1")
    project.write("zqx_metric.py", METRIC.replace("{root}", str(project.root)))

    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        web = f"http://zqx{SECRET}:zqx{SECRET}@127.0.0.1:{server.server_port}/zqx-web"
        project.write("models.toml", SETTINGS.format(web=web, root=project.root, secret=SECRET))
        yield project, project.doit("build").text
        server.shutdown()


def leaving(project):
    """The published reports, and each file of each bundle, with its name."""
    for name in PUBLISHED:
        yield name, (project / "artifacts" / name).read_bytes()
    for bundle in (project / "artifacts/release").glob("*.tar.gz"):
        with tarfile.open(bundle) as archive:
            for member in filter(tarfile.TarInfo.isfile, archive):
                yield f"{bundle.name}/{member.name}", member.name.encode() + archive.extractfile(member).read()


def assert_nothing_private_leaves(project, printed):
    leaks = {name: data[max(at - 60, 0) : at + 60] for name, data in leaving(project) if (at := data.find(b"zqx")) >= 0}
    assert not leaks
    assert b"data:image/jpeg" not in (project / "artifacts/report.html").read_bytes()
    assert SECRET not in printed
    for path in project.root.parent.rglob("*"):
        if path.is_file() and path.name != "models.toml":
            assert SECRET.encode() not in path.read_bytes(), path


FAULTS = {
    "max_float_share": ("models.toml", "quantize.recover = false", 'quantize.float_ops = ["Conv", "Gemm"]'),
    "answered 404": ("models.toml", "zqx-moved.onnx", "zqx-moved-away.onnx"),
    "zqx-absent": ("models.toml", "zqx-truth.csv", "zqx-absent.csv"),
    "zqx-unknown": ("zqx-truth.csv", "zqx-00.bmp,0", "zqx-00.bmp,zqx-unknown"),
    "zqx-raised": ("zqx_metric.py", "    open(", "    raise KeyError('zqx-raised')\n    open("),
    "zqx-undeclared": ("zqx_metric.py", "zqx-tables/zqx-costs", "zqx-undeclared"),
    "zqx-key": ("models.toml", "[datasets.cal]\n", "[datasets.cal]\nzqx-key = 1\n"),
}


def test_no_marker_leaves_a_build_that_passes_or_fails(marked):
    project, printed = marked
    assert len(project.bundles()) == 2
    assert (
        "Look at one file in 2 files and [private]. [private] says so."
        in (project / "artifacts/report.html").read_text()
    )
    assert_nothing_private_leaves(project, printed)
    private = (project / "artifacts/report-private.html").read_text()
    assert "data:image/jpeg" in private and "zqx-shoot/zqx-01.bmp" in private and "zqx-truth.csv" in printed

    for told, (file, old, new) in FAULTS.items():
        printed = project.edit(old, new, file).doit("build", ok=False).text
        assert told in printed and told in (project / "artifacts/report-private.html").read_text()
        assert_nothing_private_leaves(project, printed)
        project.edit(new, old, file)


def pictures_in(folder):
    """The files that are an image or an archive of them, or hold a JPEG file in base64."""

    def holds_pictures(data):
        return data.startswith((b"BM", b"PK")) or b'"/9j/' in data

    return [path for path in folder.rglob("blobs/*/*") if holds_pictures(path.read_bytes())]


def test_no_picture_is_shared_or_saved_by_ci_and_builds_go_on_without_them(marked, tmp_path):
    first, _ = marked
    first.doit("build")
    shared = first.root.parent / "zqx-shared"
    samples = first.stored("samples:net:val", "samples.bin").name
    assert pictures_in(first.store) and not pictures_in(shared) and not list(shared.rglob(samples))

    # Elsewhere, with its datasets under another absolute path.
    second = Project(tmp_path / "project", tmp_path / "store")
    shutil.copytree(first.root, second.root, ignore=shutil.ignore_patterns("artifacts"), dirs_exist_ok=True)
    second.edit(str(first.root), str(second.root)).variables[CACHE] = str(shared)
    outcome = second.doit("build")
    assert not outcome.built and "shared cache" not in outcome.text.partition("Steps")[2]
    assert digests_of_bundles(second) == digests_of_bundles(first)
    assert "doit gallery:net" in (second / "artifacts/report-private.html").read_text()

    outcome = second.doit("gallery:net")
    assert "explain:net" in outcome.built and "missing in the shared cache" not in outcome.text
    assert "data:image/jpeg" in (second / "artifacts/report-private.html").read_text()

    del second.variables[CACHE]
    second.edgekiln("cache", "prune", "--pictures")
    assert not pictures_in(second.store) and not list((second.store / LAYOUT).rglob(samples))
    assert not second.doit("build").built


def digests_of_bundles(project):
    return [hashlib.sha256((project / "artifacts/release" / name).read_bytes()).digest() for name in project.bundles()]
