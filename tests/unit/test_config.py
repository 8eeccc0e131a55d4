import json
import platform

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kit.project import COLOURS, REPOSITORY
from toolchain.cli.legacy import import_yaml
from toolchain.cli.reference import json_schema, reference_tables
from toolchain.config.front_ends.picture import InputSettings
from toolchain.errors import BuildError
from toolchain.project_graph import ProjectGraph
from toolchain.records.contract import Output
from toolchain.records.source import Preprocessing, Signature, SourceInput
from toolchain.starter.guesses import guess_task


def load(folder, text):
    (folder / "models.toml").write_bytes(text.encode() if isinstance(text, str) else text)
    return ProjectGraph.load(folder).project


def test_as_saved_on_windows(tmp_path):
    typed = "# é\n" + COLOURS.replace('["onnx"]', '"ONNX"').replace("classification", "Classification")
    saved = typed.replace("\n", "\r\n").encode("utf-8-sig")
    assert load(tmp_path, saved).models["net"].model_dump() == load(tmp_path, COLOURS).models["net"].model_dump()


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
def test_toml_in_another_encoding_is_refused_with_the_cure(tmp_path, encoding):
    with pytest.raises(BuildError, match=r"(?s)models.toml is not in UTF-8.*Save it as UTF-8"):
        load(tmp_path, ("# é\n" + COLOURS).encode(encoding))


def test_a_model_overrides_its_target_key_by_key(tmp_path):
    tables = '[targets.rknn]\nchips = ["RK3566"]\ntoolkit = "2.3.2"\n[models.net.rknn]\ntoolkit = "2.5.0"'
    options = load(tmp_path, COLOURS.replace('"onnx"', '"rknn"') + tables).options["net"]["rknn"]
    assert (options.chips, options.toolkit) == (("rk3566",), "2.5.0")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("[project]", "[projekt]", "unknown key 'projekt' in the file. Did you mean 'project'?"),
        ("preset =", "colour =", "unknown key 'colour' in [models.net.input]. Did you mean 'color'?"),
        ("[models.net.input]", "[models.net.rknn]\nchip = 1\n[models.net.input]", "Did you mean 'chips'?"),
        ('source = "net.onnx"', "", "[models.net] needs `source`"),
        ('["onnx"]', '["rknm"]', "unknown target 'rknm'. Did you mean 'rknn'?"),
        ('["onnx"]', "[]", "models.net.targets: should not be empty"),
        ('validation = "val"', 'validation = "vall"', "unknown dataset 'vall'. Did you mean 'val'?"),
        ('preset = "unit"', "std = 0", "models.net.input.std: should be greater than 0, not 0"),
        ('preset = "unit"', "[models.net.gate]\nmax_drop = 2", "its metric is a score from 0 to 1"),
        ('preset = "unit"', "[models.net.gate]\nmax_drop = true", "not true or false"),
        ('preset = "unit"', '[models.net.quantize.tuning]\ndataset = "val"', "would both tune and validate"),
        ('task = "classification"', "", "has labels, but the task is `generic`"),
        ('"classification"', '"detection"\ndecode.anchors = [[1, 2], [3]]', "the same number of widths and heights"),
        ("models.net", 'models."../x"', "is not a name"),
        ("models.net", "models.release", "has another use"),
        ('"net.onnx"', '"C:\\Users\\net.onnx"', "single quotes"),
    ],
)
def test_mistakes(tmp_path, old, new, message):
    with pytest.raises(BuildError) as caught:
        load(tmp_path, COLOURS.replace(old, new))
    assert message in str(caught.value) and str(caught.value).count("models.toml") == 1


@given(st.integers(0, len(COLOURS)), st.integers(0, 12), st.text('[]=".\n1ax{}', max_size=4))
def test_any_damage_loads_or_is_explained(tmp_path_factory, start, length, inserted):
    try:
        assert load(tmp_path_factory.mktemp("damaged"), COLOURS[:start] + inserted + COLOURS[start + length :]).models
    except BuildError as error:
        assert "models.toml" in str(error)


def test_an_optional_target_that_cannot_run_is_left_out_unless_named(tmp_path, monkeypatch):
    monkeypatch.setattr(platform, "system", lambda: "Darwin")
    load(tmp_path, COLOURS.replace('["onnx"]', '["onnx", "rknn"]') + "[targets.rknn]\noptional = true")
    groups = {str(task): [node.name for node in nodes] for task, nodes in ProjectGraph.load(tmp_path).groups().items()}
    (before_compiler,) = groups["rescaled"]
    assert groups["build"] == ["bundle:onnx:int8", before_compiler, "explain:net"]
    assert groups["validate"] == ["validate:onnx:net", before_compiler]
    assert groups["validate:rknn"] == ["validate:rknn:net:rk3588"]


def test_the_published_schema_and_reference_are_current():
    assert json.loads((REPOSITORY / "docs/models.schema.json").read_text()) == json_schema(), "run scripts/docs"
    assert "\n".join(reference_tables()).strip() in (REPOSITORY / "docs/reference/models-toml.md").read_text(), (
        "run scripts/docs"
    )


LEGACY = """
version: 1.0
model: {name: net, framework: onnxrt_qlinearops}
quantization:
  approach: post_training_static_quant
  calibration: {sampling_size: 50, dataloader: {batch_size: 1, transform: {Rescale: {}}}}
  model_wise:
    weight: {granularity: per_tensor, scheme: asym}
    activation: {scheme: [sym, asym], algorithm: kl}
  op_wise: {conv_1: {activation: {dtype: [fp32]}, weight: {dtype: [fp32]}}}
tuning: {accuracy_criterion: {absolute: 0.02}, exit_policy: {timeout: 0, max_trials: 7}, strategy: {name: tpe}}
"""


def test_a_legacy_neural_compressor_file(tmp_path, capsys):
    (tmp_path / "old.yaml").write_text(LEGACY)
    import_yaml(tmp_path / "old.yaml", "net")
    text = capsys.readouterr().out
    model = load(tmp_path, COLOURS + '[datasets.tuning]\nsource = "t"\n' + text).models["net"]
    tuning = {"dataset": "tuning", "relative": None, "absolute": 0.02, "max_trials": 7}
    carried = {"per_channel": False, "symmetric": True, "method": "kl", "float_layers": ("conv_1",), "tuning": tuning}
    assert model.quantize.model_dump().items() >= carried.items() and model.onnx.format == "qoperator"
    left = [line.split()[1].rstrip(":") for line in text.partition("Not carried over:\n")[2].splitlines()]
    assert left == [
        *(
            f"quantization.{key}"
            for key in ("calibration.sampling_size", "calibration.dataloader", "model_wise.weight.scheme")
        ),
        "tuning.strategy.name",
    ]


@pytest.mark.parametrize(
    ("shape", "expected"),
    [
        ([1, 8400, 85], ("detection", "yolox")),
        ([1, 25200, 85], ("detection", "yolov5")),
        ([1, 84, 8400], ("detection", "yolov8")),
        ([1, 21, 160, 160], ("segmentation", None)),
        ([1, 17, 3], ("generic", None)),
    ],
)
def test_guesses(shape, expected):
    image = SourceInput("x", [1, 3, 640, 640], "float32", False, [1, 3, 640, 640], None)
    model = Signature([image], [Output("y", shape, "float32")], {}, 0, 0, False, 1, Preprocessing())
    assert guess_task(model) == expected


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ('boards = "rk3389"', "unknown board 'rk3389'. Did you mean 'rk3"),
        ('precision = "int8"', "float16"),
        ('custom.mine = { kind = "llvm" }', "needs an `mtriple`"),
        ('custom.mine = { kind = "opencl" }', "a `host` table"),
        ('custom.rpi4 = { kind = "llvm", mtriple = "aarch64-linux-gnu" }\nboards = "rpi4"', "a built-in board"),
        ('custom.mine = { kind = "llvm", mtriple = "aarch64-linux-gnu", mcpu = 2001-01-01 }', "mcpu"),
    ],
)
def test_mistakes_in_the_table(colours, table, message):
    colours.edit('["onnx"]', '["tvm"]').append(f"[targets.tvm]\n{table}")
    with pytest.raises(BuildError, match=message):
        ProjectGraph.load(colours.root)


def test_a_size_may_be_the_side_of_a_square():
    assert InputSettings(size=320).size == InputSettings(size={"width": 320, "height": 320}).size
    with pytest.raises(ValueError, match="width"):
        InputSettings(size=True)
