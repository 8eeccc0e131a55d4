"""What `init` writes for sound, state and rows of files, and how its errors name its options."""

import numpy as np
import pytest
from onnx import helper

from kit import models
from toolchain.cli.init import name_for
from toolchain.errors import BuildError
from toolchain.records.contract import Output
from toolchain.records.dataset import Column, DatasetIndex, Sample
from toolchain.records.source import Preprocessing, Signature, SourceInput
from toolchain.sources.shapes import Shapes
from toolchain.sources.workers.cutting import find_tensors
from toolchain.sources.workers.sigmoid_outputs import outputs_of_sigmoids
from toolchain.starter.datasets import in_columns, sets_for
from toolchain.starter.feeds import as_taken_by, column_remark, roles_of, with_states
from toolchain.starter.guesses import guess_task_beyond_one_image
from toolchain.starter.option_errors import naming_options
from toolchain.starter.requests import FitWindow, WindowFit
from toolchain.starter.sound_feeds import sound_feed
from toolchain.starter.workers.windows import fit_window


def signature(inputs, outputs, **fields):
    return Signature(
        inputs=[
            SourceInput(
                name=name, shape=shape, dtype="float32", channels_last=False, source_shape=shape, declared=shape
            )
            for name, shape in inputs.items()
        ],
        outputs=[Output(name=name, shape=shape, dtype="float32") for name, shape in outputs.items()],
        operators={},
        parameters=0,
        macs=0,
        quantized=fields.pop("quantized", False),
        float_mac_share=1.0,
        preprocessing=Preprocessing(),
        **fields,
    )


def sounds(seconds=3.3):
    return DatasetIndex(kind="sounds", samples=[Sample(name="a.wav", file="a.wav", sha256="", seconds=seconds)])


def streaming_model(length, *, kernel, stride, frames):
    """Cuts its sound into frames, of which a second convolution makes one answer from up to so many."""
    nodes = [
        ("Unsqueeze", "sound axis", "row"),
        ("Conv", "row basis", "framed", {"strides": [stride]}),
        ("Conv", "framed mix", "mixed", {"strides": [frames]}),
        ("Reshape", "mixed shape", "heard"),
        ("Add", "heard h", "hn"),
        ("Sigmoid", "hn", "score"),
    ]
    weights = {
        "axis": np.array([1]),
        "basis": np.ones((2, 1, kernel)),
        "mix": np.ones((1, 2, 1)),
        "shape": np.array([1, 1]),
    }
    return models.graph(nodes, {"sound": ["n", length], "h": [1, 1]}, {"score": [1, 1], "hn": [1, 1]}, weights)


@pytest.mark.parametrize(
    ("length", "framing", "expected"),
    [
        ("samples", {"kernel": 400, "stride": 160, "frames": 3}, WindowFit(window=720, hop=480)),
        ("samples", {"kernel": 64, "stride": 64, "frames": 8}, WindowFit(window=512, hop=512)),
        (800, {"kernel": 400, "stride": 160, "frames": 3}, WindowFit(window=800, hop=480)),
    ],
)
def test_the_graph_of_a_model_with_state_tells_its_window_and_hop(out, length, framing, expected):
    models.save(streaming_model(length, **framing), out / "m.onnx")
    fit_window(out, FitWindow(model={"m.onnx": out / "m.onnx"}, main="m.onnx", shapes=Shapes(tentative=True)))
    assert WindowFit.read(out / WindowFit.FILE) == expected


@pytest.mark.parametrize(
    ("shape", "seconds", "fields", "expected"),
    [
        ([1, 15600], 5, {}, {"rate": 16000, "window": 15600, "hop": 15600}),
        ([1, 256], 5, {"guessed_constants": {"sr": 8000}}, {"rate": 8000, "window": 256, "hop": 256}),
        ([1, 144000], 3, {}, {"rate": 48000, "window": 144000, "hop": 144000}),
        ([1, 2, 44100], 4, {}, {"rate": 44100, "window": 44100, "hop": 44100}),
        ([1, 80, 3000], 5, {}, {"preset": "whisper"}),
        ([1, 96, 64], 5, {}, {"preset": "yamnet"}),
        ([1, 3, 40], 5, {"quantized": True}, {"preset": "tflite_micro"}),
        ([1, 49, 10, 1], 1, {}, {"preset": "tensorflow_mfcc", "spectrogram": {"coefficients": 10}}),
        ([1, 98, 26], 1, {}, {"preset": "kaldi", "spectrogram": {"mels": 26}}),
    ],
)
def test_sound_is_guessed_from_the_inputs_shape_and_the_recordings(shape, seconds, fields, expected):
    model = signature({"x": shape}, {"y": [1, 5]}, **fields)
    feed = sound_feed(model.inputs[0], model, fit=WindowFit(), samples=sounds(seconds))
    assert {each.key: each.value for each in feed.lines} == expected
    assert all(each.remark.startswith("GUESS") for each in feed.lines if each.key != "window")


def test_the_input_that_no_file_feeds_is_state_and_its_output_is_no_answer():
    model = signature({"cache": [1, 512], "x": [1, 512]}, {"cache_out": [1, 512], "scores": [1, 3]})
    roles = roles_of(model, sounds(), None)
    assert (list(roles.files), roles.states, roles.unfed) == (["x"], {"cache": "cache_out"}, [])
    assert guess_task_beyond_one_image(with_states(model, roles), is_given_images=False) == "classification"


@pytest.mark.parametrize(
    ("last_nodes", "classes", "task"),
    [
        (["Sigmoid"], 521, "multilabel"),
        (["Sigmoid", "ReduceMean", "Flatten"], 521, "multilabel"),
        (["Sigmoid"], 1, "classification"),
        (["Softmax"], 521, "classification"),
        (["Sigmoid", "Neg"], 521, "classification"),
    ],
)
def test_several_scores_of_a_sigmoid_are_guessed_to_be_independent(last_nodes, classes, task):
    tensors = [*(f"t{at}" for at in range(len(last_nodes))), "scores"]
    nodes = [helper.make_node(kind, [tensors[at]], [tensors[at + 1]]) for at, kind in enumerate(last_nodes)]
    graph = helper.make_graph(nodes, "end", [], [helper.make_empty_tensor_value_info("scores")])
    outputs = {"scores": [1, classes], "features": [1, 1024]}
    model = signature({"x": [1, 15600]}, outputs, sigmoid_outputs=outputs_of_sigmoids(graph))
    assert guess_task_beyond_one_image(model, is_given_images=False) == task


def test_a_second_picture_is_no_state_although_the_output_has_its_shape():
    picture = [1, 3, 8, 8]
    model = signature({"a": picture, "b": picture}, {"y": picture})
    roles = roles_of(model, DatasetIndex(kind="images", samples=[]), None)
    assert (roles.states, [each.name for each in roles.unfed]) == ({}, ["b"])


def test_a_column_is_a_guess_unless_it_is_named_like_its_input():
    model = signature({"right_eye": [1, 3, 8, 8], "other": [1, 3, 8, 8]}, {"y": [1, 1, 8, 8]})
    columns = [Column(name="left", kind="images"), Column(name="right", kind="images")]
    roles = roles_of(model, DatasetIndex(kind="rows", samples=[], columns=columns), None)
    assert column_remark("right_eye", roles) == "it takes the files of right"
    assert column_remark("other", roles).startswith("GUESS: it takes the files of left")


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ("left/1.png right/1.png truth/1.png", ("right", "left")),
        ("1_left.png 1_right.png", ("right", "left")),
        ("cam0/1.png cam1/1.npy", ("cam0", "cam1")),
        ("a/1.png b/1.png c/1.png", None),
    ],
)
def test_parallel_folders_are_found_by_the_inputs_names_or_their_number(tmp_path, files, expected):
    for name in files.split():
        (tmp_path / "data" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "data" / name).touch()
    sets = in_columns("data", None, tmp_path, ["right", "left"])
    assert (sets and sets.tables["samples"].columns) == expected


@pytest.mark.parametrize("ending", [".wav", ".txt"])
def test_folders_of_sound_or_text_are_not_taken_for_classes_unasked(tmp_path, ending):
    for folder in ("english", "french"):
        (tmp_path / "data" / folder).mkdir(parents=True)
        (tmp_path / "data" / folder / f"1{ending}").touch()
    sets = sets_for("data", None, tmp_path)
    assert sets.tables["samples"].labels is None and "not taken for classes" in sets.note


@pytest.mark.parametrize(
    ("fault", "start"),
    [
        (lambda: Shapes(given={"z": (1,)}).check_names(["x"]), "--shapes names 'z', which is no input"),
        (lambda: Shapes(given={"x": (1,)}).close("x", [1, 4]), "--shapes gives [1] for 'x'"),
        (lambda: Shapes(size=(8, 8)).close("x", [1, 3, 4, 4]), "--size does not fit"),
        (lambda: Shapes().close("x", [1, None]), "The model leaves the size"),
        (lambda: Shapes(states={"h": "hn"}).close("h", [None, None]), "The model leaves the size"),
        (lambda: find_tensors(models.classifier(), ["nope"], "outputs"), "--outputs names 'nope'"),
    ],
)
def test_errors_name_the_option_and_not_a_file_that_does_not_exist_yet(fault, start):
    with pytest.raises(BuildError) as caught, naming_options():
        fault()
    assert str(caught.value).startswith(start)
    assert "models." not in str(caught.value) and "--" in str(caught.value)


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        ("a.csv", "id,Query,Passage\n1,Who is it?,It is a wren.", ("query", "passage")),
        ("a.jsonl", '{"sentence1": "A wren sings.", "sentence2": "It is loud."}', ("sentence1", "sentence2")),
        ("a.jsonl", '{"text": "A question, context, and more"}', ()),
        ("a.txt", "query,passage\nA wren sings.", ()),
    ],
)
def test_a_table_with_the_headings_of_a_pair_gives_pairs(tmp_path, name, content, expected):
    (tmp_path / name).write_text(content)
    assert sets_for(name, None, tmp_path).tables["samples"].columns == expected


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("weights/yolo11n.onnx", "yolo11n"),
        ("./model.onnx", "doorbell"),
        ("models/model.tflite", "doorbell"),
        ("faces\\saved_model", "faces"),
        ("hf://Xenova/all-MiniLM-L6-v2@abc/onnx/model.onnx", "all-MiniLM-L6-v2"),
        ("https://me:secret@example.org/token/model.onnx?key=1", "doorbell"),
        ("https://example.org/zoo.zip#face.onnx", "face"),
    ],
)
def test_a_model_is_named_by_what_tells_it_from_others(tmp_path, source, expected):
    assert name_for(source, tmp_path / "doorbell") == expected


@pytest.mark.parametrize(("inputs", "kind"), [("x", "images"), ("mask", "rows"), ("x y", "rows")])
def test_a_list_of_images_and_masks_is_tried_as_images(inputs, kind):
    columns = [Column(name="photo", kind="images"), Column(name="mask", kind="images")]
    model = signature({name: [1, 3, 8, 8] for name in inputs.split()}, {"map": [1, 2, 8, 8]})
    assert as_taken_by(model, DatasetIndex(kind="rows", samples=[], columns=columns)).kind == kind
