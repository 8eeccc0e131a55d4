"""The reports of a real build, and report.html in a real browser."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
from junitparser import Error, Failure, JUnitXml
from markdown_it import MarkdownIt
from playwright.sync_api import sync_playwright

from kit import models, yolo
from kit.bundles import members
from kit.history import entry, run
from kit.project import Project
from kit.timed import FRONT, IN_FLOAT16, IN_INT8, facts_of
from toolchain.bench import history
from toolchain.project_graph import ProjectGraph
from toolchain.release.pages import html

MARKUP = '<img src=x onerror="alert(1)">|[a](b) &amp; **c**'
PAGES = ("report-private.html", "report.html", "report.md", "junit.xml")
MORE = f"""\
gate = {{ max_drop = 0.02, allow_weak_reference = true }}
quantize = {{ recover = false }}

[models.net]
source = "net.onnx"
task = "classification"
calibration = "colours"
validation = "val"
input = {{ preset = "unit" }}
release = {{ labels = "names.txt", description = '{MARKUP}', license = '{MARKUP}' }}

[models.broken]
source = "<b>gone.onnx"
calibration = "cal"
"""


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """A detector whose scores int8 flattens, a classifier that needs recovery, and a model that is missing."""
    folder = tmp_path_factory.mktemp("built")
    project = Project(folder / "project", folder / "store")
    detector = yolo.yolov5()
    next(each for each in detector.graph.initializer if each.name == "stride8").raw_data = np.float32(4000).tobytes()
    yolo.with_detector(project, detector, "yolov5", ["onnx"], MORE)
    project.edit("datasets = { ", 'datasets = { colours = { source = "cal", crops = 2 }, ')
    project.write("names.txt", "".join(f"{MARKUP}{number}\n" for number in range(3)))
    for image in list((project / "val").iterdir()):
        image.rename(image.with_name(f'<i onclick="x">&lt;{image.name}'))
    lopsided = models.lopsided()
    lopsided.graph.node[0].name = "<script>alert(1)</script>"
    models.save(lopsided, project / "net.onnx")
    project.doit("build", ok=False)
    return project


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("needs chromium on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, timeout=300_000)


@pytest.fixture
def show(browser):
    """Opens a page, which may then ask for nothing and complain of nothing."""
    page = browser.new_page()
    complaints = []
    requests = []
    page.set_default_timeout(300_000)
    for event in ("console", "pageerror", "dialog"):
        page.on(event, lambda what: complaints.append(str(what)))
    page.on("request", lambda request: requests.append(request.url))

    def show(path):
        page.goto(path.as_uri())
        assert (complaints, [url for url in requests if not url.startswith("data:")]) == ([], [path.as_uri()])
        return page

    yield show
    page.close()


def test_the_page_of_a_failed_build(built, show):
    page = show(built / "artifacts/report-private.html")
    assert page.inner_text(".verdict") == "Failed 1 passed, 2 failed"
    assert page.locator(".matrix .status").all_inner_texts() == ["failed", "passed", "failed"]
    assert "The model <b>gone.onnx does not exist" in page.inner_text("#problems")
    assert "and `max_drop` is 0.02" in page.inner_text("#problems")

    detector = page.locator("#model-1")
    classifier = page.locator("#model-2")
    lost = detector.locator("figure").first.locator(".box.lost rect")
    name = detector.locator("figcaption b").first.inner_text()
    _, label, centre = yolo.patches(100 + int(name.rpartition(";")[2].removesuffix(".png")))
    assert lost.locator("xpath=../*[name()='title']").text_content().startswith(f"lost: {MARKUP}{label}")
    box = {side: float(lost.get_attribute(side)) for side in ("x", "y", "width", "height")}
    assert (box["x"] + box["width"] / 2, box["y"] + box["height"] / 2) == pytest.approx(centre, abs=6)
    assert "in no bundle" in detector.inner_text() and "→ bundle" in classifier.inner_text()
    assert classifier.locator(".plot rect").count() == 4
    assert "equalising" in classifier.inner_text()
    assert page.evaluate("Promise.all([...document.querySelectorAll('image')].map(each => each.decode()))")


def test_markup_stays_text(built, show):
    page = show(built / "artifacts/report-private.html")
    assert page.locator("img, script, i, [onerror], [onclick]").count() == 0
    text = page.text_content("body")
    assert all(each in text for each in (f"licence {MARKUP}", '<i onclick="x">&lt;', "<script>alert(1)</script>"))
    card = members(built, "patches-1-onnx-int8")["README.md"].decode()
    for source in (card, (built / "artifacts/report.md").read_text()):
        rendered = MarkdownIt().enable("table").render(source)
        assert "<table>" in rendered and not any(tag in rendered for tag in ("<img", "<a ", "<b>"))


def test_the_page_fits_a_phone(built, show):
    page = show(built / "artifacts/report-private.html")
    page.set_viewport_size({"width": 380, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") <= 380


def test_accuracy_against_latency(built, show, tmp_path):
    project = built.copy_to(tmp_path)
    cases = (("quick", 2, 0.7), ("beaten", 30, 0.6), (MARKUP, 200, 0.9))
    entries = (entry([ms] * 3, accuracy, setup=name) for name, ms, accuracy in cases)
    history.append(ProjectGraph.load(project.root).project.history, run(1, *entries))
    project.doit("fetch:net")
    speed = show(project / "artifacts/report.html").locator("#speed")
    assert speed.locator("g.front title").all_text_contents() == [
        f"net onnx-int8 {each} on host" for each in ("quick", MARKUP)
    ]
    x, y = ([float(each.get_attribute(key)) for each in speed.locator("circle").all()] for key in ("cx", "cy"))
    assert (x[1] - x[0]) / (x[2] - x[0]) == pytest.approx(np.log(15) / np.log(100), abs=0.01)
    assert y[2] < y[0] < y[1]
    assert speed.locator(".staircase").get_attribute("d").startswith(f"M{x[0]} {y[0]}H{x[2]}V{y[2]}")


def test_accuracy_against_estimated_time(show, tmp_path):
    front = replace(FRONT, points=[replace(FRONT.points[0], name=MARKUP), *FRONT.points[1:]])
    facts = facts_of(replace(IN_INT8, front=front), replace(IN_FLOAT16, variant="rknn-rk3566"))
    (tmp_path / "report.html").write_text(html.render(facts))
    page = show(tmp_path / "report.html")
    plot, other = page.locator(".tradeoff").all()

    def centre(locator):
        box = locator.bounding_box()
        return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2

    places = {
        point.locator("title").text_content(): centre(point.locator("circle").last)
        for point in plot.locator(".point").all()
    }
    points = [*front.points, front.unquantized]
    x, y = np.array([places[point.name] for point in points]).T
    assert np.corrcoef(x, [point.cost for point in points])[0, 1] > 0.9999
    assert list(y) == sorted(y, reverse=True)
    assert y[2] < centre(plot.locator("line.limit"))[1] < y[1]
    assert centre(plot.locator(".ring")) == pytest.approx(places[IN_INT8.point], abs=1)
    assert plot.locator(".callout").inner_text() == "Released\nmap 0.334 on validation, float 0.338"
    assert "Loss on calibration samples" in plot.text_content()
    assert other.locator(".chosen title").text_content() == "float16"

    page.set_viewport_size({"width": 380, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") <= 380


def test_junit_and_markdown(built):
    (suite,) = JUnitXml.fromfile(built / "artifacts/junit.xml")
    verdicts = {(case.classname, case.name): [type(each) for each in case.result] for case in suite}
    assert verdicts == {
        ("yolo", "onnx-int8"): [Failure],
        ("net", "onnx-int8"): [],
        ("broken", "onnx-int8"): [Failure],
        ("build", "fetch:broken"): [Error],
    }
    assert (suite.tests, suite.failures, suite.errors) == (4, 2, 1)
    summary = (built / "artifacts/report.md").read_text()
    assert "| net | onnx-int8 | ✅ passed | agreement | 1.000 |" in summary and "patches-1-onnx-int8.tar.gz" in summary


def test_pages_are_rendered_only_when_they_would_differ(built, tmp_path):
    project = built.copy_to(tmp_path)
    before = {name: (project / "artifacts" / name).read_bytes() for name in PAGES}
    project.variables["PYTHONPROFILEIMPORTTIME"] = "1"
    assert "jinja2" not in project.doit("build", ok=False).text
    (project / "artifacts/report.md").write_text("edited")
    assert "jinja2" in project.doit("build", ok=False).text
    assert {name: (project / "artifacts" / name).read_bytes() for name in PAGES} == before

    outcome = project.append("report_images = false").doit("build", ok=False)
    assert outcome.built == {"explain:yolo"}
    page = (project / "artifacts/report-private.html").read_text()
    assert "picture-1-" not in page and "picture-2-" in page
    assert "picture-2-" not in (project / "artifacts/report.html").read_text()
    project.edit("report_images = false", "report_images = true").doit("build", ok=False)
    page = (project / "artifacts/report.html").read_text()
    assert "picture-1-" in page and "picture-2-" not in page and ".png" not in page

    project.append("[oops").doit("build", ok=False)
    assert "not valid TOML" in (project / "artifacts/report-private.html").read_text()
    for name in PAGES[1:]:
        assert "It failed." in (project / "artifacts" / name).read_text()
    project.edit("[oops", "").doit("clean", "build")
    assert not any((project / "artifacts" / name).exists() for name in PAGES)


def test_equalised_channels_do_not_count_as_error(built):
    page = (built / "artifacts/report.html").read_text().partition('id="model-2"')[2]
    assert float(page.partition("The most is ")[2].partition("%")[0]) < 10
    assert json.loads((built / "artifacts/report.json").read_text())["results"][1]["recovery"]["plain_loss"] > 0.1
