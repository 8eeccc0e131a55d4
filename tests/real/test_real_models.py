"""Real models through the real tools. Reference figures were measured with other code."""

import re
import runpy
import shutil

import numpy as np
import pytest

from kit.project import REPOSITORY, Project
from kit.tvm import differences
from toolchain.data.workers.tensor_file import TensorFile
from toolchain.kinds.detection.board.suppression import areas, overlaps
from toolchain.kinds.workers.digest import Digest
from toolchain.targets.edgetpu.workers.forecast import forecast
from toolchain.targets.tflite.workers.flatbuffer import read_tflite

DATASETS = """
[datasets]
imagenet = {{ source = "{0}/imagenet/calibration" }}
imagenet-val = {{ source = "{0}/imagenet/validation", labels = "{0}/imagenet/validation.csv" }}
imagenet-1001 = {{ source = "{0}/imagenet/validation", labels = "{0}/imagenet/validation.csv", label_offset = 1 }}
coco = {{ source = "{0}/coco/calibration" }}
coco-val = {{ source = "{0}/coco/validation/images", labels = "{0}/coco/validation/labels" }}
speech = {{ source = "speech.npy" }}

[models.net]
targets = ["rknn"]
"""
CORAL = '["rknn", "edgetpu"]\nedgetpu.optional = true'


def in_litert(project):
    """The result of the full-integer file, which must suit the chip."""
    model = read_tflite(project / "artifacts/net/edgetpu/net_int8.tflite")
    assert {each.dtype for each in model.tensors} <= {"uint8", "int8", "int32"}
    assert "TRANSPOSE" not in {op.name for op in model.operators} and forecast(model).cpu_ops == []
    return project.results()["net", "edgetpu"]


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    return tmp_path_factory.mktemp("store")


@pytest.fixture
def real(tmp_path, store, corpus):
    return Project(tmp_path, store).write("models.toml", DATASETS.format(corpus))


def thorough(*values):
    return pytest.param(*values, marks=pytest.mark.thorough)


# The one without a lock names hosts that tests do not reach, and has a test of its own.
EXAMPLES = [".", *(f"examples/{path.parent.name}" for path in sorted(REPOSITORY.glob("examples/*/models.lock")))]
NEED_A_VENDORS_COMPILER = {"examples/coral", "examples/memryx"}
THOROUGH = {*NEED_A_VENDORS_COMPILER, "examples/ocr", "examples/voice-detector"}  # which run many windows


@pytest.mark.parametrize("example", [thorough(each) if each in THOROUGH else each for each in EXAMPLES])
def test_examples(tmp_path, store, example):
    for name in ("calibration", "examples"):
        shutil.copytree(REPOSITORY / name, tmp_path / name, ignore=shutil.ignore_patterns("artifacts"))
    for name in ("models.toml", "models.lock"):
        shutil.copy(REPOSITORY / name, tmp_path)
    project = Project(tmp_path / example, store)
    for script in [*project.root.glob("draw_*.py"), *project.root.glob("make_*.py")]:
        runpy.run_path(script, run_name="__main__")
    project.doit("build")
    statuses = [each["status"] for each in project.results().values()]
    released = {variant for (_, variant), each in project.results().items() if each["status"] != "skipped"}
    assert statuses and len(project.bundles()) == len(released)
    assert set(statuses) <= {"passed", "skipped"}
    assert (project / "models.lock").read_text() == (REPOSITORY / example / "models.lock").read_text()
    assert project.doit("validate").built == set()
    if set(statuses) == {"skipped"}:
        assert example in NEED_A_VENDORS_COMPILER
        pytest.skip(f"{example} was built only as far as its compiler, which is not installed")


@pytest.mark.thorough
def test_resnet18_keeps_its_accuracy_in_the_simulator_and_in_litert(real):
    real.edit('["rknn"]', CORAL)
    real.append('source = "hf://timm/resnet18.a1_in1k"\ntask = "classification"\ncalibration = "imagenet"')
    real.append('validation = "imagenet-val"\ninput = { interpolation = "bilinear", crop_fraction = 0.875 }').doit(
        "validate"
    )
    result = real.results()["net", "rknn-rk3588"]
    assert result["reference"] == pytest.approx(0.792, abs=0.005)
    assert result["value"] >= result["reference"] - 0.015 and result["float_layers"] == []
    assert in_litert(real)["value"] >= result["reference"] - 0.015


@pytest.mark.thorough
def test_the_yolo_example_with_local_files_in_place_of_its_downloads(project, corpus):
    for part in ("images", "labels"):
        shutil.copytree(corpus / "coco/validation" / part, project / f"coco128/{part}/train2017")
    shutil.make_archive(project / "coco128", "zip", project.root, "coco128")
    shutil.copy(corpus / "models/yolo11n.pt", project.root)
    text = (REPOSITORY / "examples/yolo/models.toml").read_text()
    project.write("models.toml", re.sub(r"https://[^#\n]*/", "", text)).doit("build")
    assert len(project.bundles()) == 2 and all(each["metric"] == "map" for each in project.results().values())


@pytest.mark.thorough
def test_yolo11n_becomes_a_bundle_with_no_setting_and_keeps_its_best_scores(real, corpus):
    real.append(f'source = "{corpus}/models/yolo11n.onnx"\ntask = "detection"\ndecoder = "yolo11"')
    real.append('calibration = "coco"\nvalidation = "coco-val"\ninput.preset = "ultralytics"').doit("build")
    result = real.results()["net", "rknn-rk3588"]
    assert result["reference"] == pytest.approx(0.342, abs=0.005) and result["value"] >= result["reference"] - 0.02
    assert (result["status"], result["warnings"], len(real.bundles())) == ("passed", [], 1)
    assert set(result["recovery"]["calibrators"]) >= {"minmax", "percentile", "least error"}
    rows = []
    sides = (boxes_of(real, task) for task in ("reference:net:coco-val", "infer:rknn:net:rk3588"))
    for floats, ours in zip(*sides, strict=True):
        sure = floats[floats[:, 4] > 0.7]
        again = ((overlaps(sure, ours) > 0.5) & (sure[:, 5:6] == ours[:, 5])) * ours[:, 4]
        rows += zip(areas(sure), sure[:, 4], again.max(1, initial=0), strict=True)
    # Means, since a count above any one threshold jumps with where int8's steps happen to lie.
    for third in np.array_split(sorted(rows), 3):
        assert len(third) >= 20 and third[:, 2].mean() >= 0.96 * third[:, 1].mean()


def boxes_of(project, task):
    return [
        Digest.restored(each).found["answer"] for each in TensorFile(project.stored(task, "outputs.bin")).appendix()
    ]


@pytest.fixture
def yolox(real, corpus):
    real.append(f'source = "{corpus}/models/yolox_nano.onnx"\ntask = "detection"\ndecoder = "yolox"')
    return real.append('calibration = "coco"\nvalidation = "coco-val"\ninput.preset = "yolox"')


@pytest.mark.thorough
def test_yolox_in_the_simulator(yolox):
    yolox.doit("validate")
    result = yolox.results()["net", "rknn-rk3588"]
    assert result["reference"] == pytest.approx(0.336, abs=0.01)
    assert result["value"] >= result["reference"] - 0.015 and result["float_mac_share"] <= 0.2
    assert not [layer for layer in result["cpu_layers"] if not layer.startswith("Reshape")]


@pytest.mark.thorough
def test_yolox_in_litert(yolox):
    yolox.edit('["rknn"]', '["edgetpu"]\nedgetpu.optional = true').doit("validate")
    result = in_litert(yolox)
    assert result["reference"] == pytest.approx(0.338, abs=0.005)
    assert result["value"] >= 0.305  # with no float to fall back on, it reaches 0.312, which the default gate refuses


def test_a_palm_detector_whose_heads_share_a_tensor_with_a_resize(real):
    real.append('source = "pypi://mediapipe==0.10.14/mediapipe/modules/palm_detection/palm_detection_lite.tflite"')
    real.edit('/coco/calibration"', '/coco/calibration", limit = 18')  # its layers are the subject, and not its scores
    real.append('calibration = "coco"\ninput.preset = "unit"\nquantize.recover = false').edit('["rknn"]', CORAL)
    assert ", 0 in float" in real.doit("compile").text
    in_litert(real)


@pytest.mark.thorough
def test_a_quantized_movenet_picks_its_keypoints_on_the_host(real, corpus):
    real.append(f'source = "{corpus}/models/movenet_lightning_ptq.tflite"\ntask = "pose"\ninput.preset = "movenet"')
    real.append('validation = "coco-val"').edit(f'labels = "{corpus}/coco/validation/labels"', "use_labels = false")
    built = real.edit('["rknn"]', '["rknn", "litert"]').doit("build")
    assert "its head is on the host" in built.text and ": 0 on the CPU, 0 in float" in built.text
    assert real.results()["net", "rknn-rk3588"]["value"] >= 0.93
    assert real.results()["net", "litert"]["value"] == 1


@pytest.mark.thorough
def test_a_quantized_mobilenet_needs_no_calibration(real, corpus):
    real.append(f'source = "{corpus}/models/mobilenet_v2_1.0_224_quant.tflite"\ntask = "classification"')
    real.append('validation = "imagenet-1001"\ninput = { resize = "crop" }').edit('["rknn"]', CORAL).doit("validate")
    result = real.results()["net", "rknn-rk3588"]
    assert [result["reference"], result["value"]] == pytest.approx([0.874] * 2, abs=0.015)
    assert in_litert(real)["value"] == pytest.approx(0.874, abs=0.005)
    source = corpus / "models/mobilenet_v2_1.0_224_quant.tflite"
    assert (real / "artifacts/net/edgetpu/net_int8.tflite").read_bytes() == source.read_bytes()


@pytest.mark.parametrize(
    ("file", "settings"),
    [
        ("vww_96.h5", 'calibration = "coco"\ninput = { preset = "unit" }'),
        thorough("vww_96_float.tflite", 'calibration = "coco"\ninput = { preset = "unit" }'),
        thorough("resnet8_cifar10.h5", 'calibration = "imagenet"\ninput.preset = "raw"'),
        thorough("kws_saved_model", 'calibration = "speech"'),
    ],
)
def test_small_tensorflow_models(real, corpus, file, settings):
    # Slow changes in ten cepstral coefficients. White noise would be one class throughout.
    speech = np.random.default_rng(0).normal(0, 1.5, (150, 7, 10)).repeat(7, 1) - 20 * np.eye(10)[0]
    np.save(real / "speech.npy", speech)
    real.append(f'source = "{corpus}/models/{file}"\ntask = "classification"\n{settings}')
    real.edit('["rknn"]', CORAL).doit("validate")
    assert real.results()["net", "rknn-rk3588"]["float_mac_share"] == 0
    assert in_litert(real)["value"] >= 0.96  # at most one of its 30 to 50 answers may change


def test_a_full_integer_source_needs_no_onnx(project, corpus, compiler):
    source = corpus / "edgetpu/keras_lstm_mnist_ptq.tflite"  # which tf2onnx cannot convert
    np.save(project / "digits.npy", np.random.default_rng(0).random((8, 28, 28), np.float32) ** 4)
    project.write("models.toml", f'[datasets.digits]\nsource = "digits.npy"\n[models.net]\nsource = "{source}"\n')
    project.append(f'validation = "digits"\ntargets = ["edgetpu", "onnx"]\nedgetpu.compiler = "{compiler.path}"')
    assert "Only a target that compiles TFLite can take the file" in project.doit("build", ok=False).text
    assert (project / "artifacts/net/edgetpu/net_int8.tflite").read_bytes() == source.read_bytes()
    assert project.results()["net", "edgetpu"]["value"] == 1 and len(project.bundles()) == 1


@pytest.mark.thorough
def test_a_full_integer_source_is_its_own_reference(project, corpus):
    project.write("models.toml", f'[datasets.people]\nsource = "{corpus}/coco/people/images"\n[models.net]\n')
    project.append(f'source = "{corpus}/edgetpu/movenet_single_pose_lightning_ptq.tflite"\nvalidation = "people"')
    project.append('targets = ["edgetpu"]\nedgetpu.optional = true').doit("rehearse")
    assert project.results()["net", "edgetpu"]["value"] == 1


def test_a_file_in_a_wheel(project):
    wanted = "pypi://scikit-image==0.25.2/skimage/data/cofee.png"
    assert "Did you mean 'skimage/data/coffee.png'?" in project.edgekiln("inspect", wanted, ok=False)


@pytest.mark.parametrize(
    ("file", "operator"),
    [
        ("selfie_segmentation/selfie_segmentation_landscape", "ConvTranspose"),
        ("face_detection/face_detection_full_range_sparse", "Conv"),
    ],
)
def test_mediapipes_custom_operator_and_sparse_weights(project, file, operator):
    assert operator in project.inspect(f"pypi://mediapipe==0.10.14/mediapipe/modules/{file}.tflite")["operators"]


@pytest.mark.parametrize(
    ("source", "images", "settings"),
    [
        ("hf://timm/resnet18.a1_in1k", "imagenet/validation", ""),
        ("{}/models/yolox_nano.onnx", "coco/validation/images", 'input.preset = "yolox"'),
    ],
    ids=["resnet18", "yolox"],
)
def test_real_models_match_the_reference(tmp_path, store, corpus, source, images, settings):
    project = Project(tmp_path, store)
    project.write("models.toml", f'[datasets.val]\nsource = "{corpus}/{images}"\nlimit = 8\n[models.net]\n')
    project.append(f'source = "{source.format(corpus)}"\nvalidation = "val"\ntargets = "tvm"\n{settings}')
    project.doit("infer", "reference")
    ((error, _),) = differences(project, "infer:tvm:net:host:float32", "reference:net:val").values()
    assert error <= 1e-3
