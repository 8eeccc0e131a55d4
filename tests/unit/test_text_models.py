"""What is made of a text model's graph, which models are refused, and that padding counts in no comparison."""

import json

import numpy as np
import pytest
from onnx import TensorProto, helper

from kit import models
from kit.texts import ID, WIDTH, WORDS, encoder
from toolchain.data.workers.feed import Feed
from toolchain.data.workers.tensor_file import write_tensors
from toolchain.errors import BuildError
from toolchain.onnx_graph.files import outputs_of
from toolchain.onnx_graph.index import Index, with_shapes
from toolchain.onnx_graph.runtime import Session
from toolchain.quantize.workers.runners import runner_for
from toolchain.records.contract import Contract, Input
from toolchain.records.files import EvalFiles
from toolchain.records.tokens import Pool, Tokens
from toolchain.release.workers.selftest_inputs import self_test_inputs
from toolchain.sources.generators import refuse_generating_folder
from toolchain.sources.hub import hub_files
from toolchain.sources.locations import parse_location
from toolchain.sources.workers.generating_graphs import refuse_generating_graph
from toolchain.sources.workers.token_ends import (
    add_pooling,
    outputs_for_each_token,
    take_ids_as_integers,
    vocabulary_of,
)
from toolchain.validate.workers.padding import without_padding

LENGTH = 8
REAL = ["[CLS]", "wren", "iron", "[SEP]"]
CONTRACT = Contract(
    inputs=[
        Input(
            name="input_ids",
            shape=[1, LENGTH],
            dtype="int64",
            channels_last=False,
            tokens=Tokens(role="ids", pad_id=ID["[PAD]"], vocabulary=len(WORDS), outputs=("vectors",)),
        ),
        Input(
            name="attention_mask",
            shape=[1, LENGTH],
            dtype="int64",
            channels_last=False,
            tokens=Tokens(role="attention_mask"),
        ),
    ],
    outputs=outputs_of(encoder(LENGTH).graph),
)


def sample(padded_with="[PAD]", real=REAL):
    words = real + [padded_with] * (LENGTH - len(real))
    mask = np.arange(LENGTH)[None] < len(real)
    return {"input_ids": np.array([[ID[word] for word in words]]), "attention_mask": mask.astype(np.int64)}


def stored(path, rows):
    write_tensors(path, list(rows[0]), len(rows), rows)
    return path


def test_a_graph_shows_its_vocabulary_and_its_outputs_for_each_token():
    graph = with_shapes(encoder(LENGTH)).graph
    assert vocabulary_of("input_ids", Index(graph)) == len(WORDS)
    assert vocabulary_of("attention_mask", Index(graph)) is None
    assert outputs_for_each_token(graph) == ["vectors"]


@pytest.mark.parametrize(("how", "tokens"), [("mean", len(REAL)), ("cls", 1)])
def test_pooling_sees_only_real_tokens(how, tokens):
    model = encoder(LENGTH)
    add_pooling(model, Pool(how=how))
    outputs = Session(model)(sample("plum"))
    expected = outputs["vectors"][:, :tokens].mean(1)
    assert next(iter(outputs)) == "embedding"
    np.testing.assert_allclose(outputs["embedding"], expected / np.linalg.norm(expected), atol=1e-6)


def test_ids_that_come_as_floats_become_integers():
    nodes = [("Cast", "x", "ids", {"to": TensorProto.INT32}), ("Gather", "table ids", "y")]
    model = models.graph(nodes, {"x": [1, 4]}, {"y": [1, 4, WIDTH]}, {"table": np.zeros((5000, WIDTH))})
    assert take_ids_as_integers(model.graph) == {"x": "int32"}


def test_padding_counts_in_no_loss(tmp_path):
    feed = Feed(stored(tmp_path / "samples.bin", [sample(), sample("plum")]), CONTRACT)
    first, second = runner_for(feed).first(2).answers(encoder(LENGTH), None)
    np.testing.assert_array_equal(first["vectors"], second["vectors"])


def test_padding_counts_in_no_gate(tmp_path):
    rows = [sample(), sample("plum")]
    CONTRACT.save(tmp_path)
    data = EvalFiles({Contract.FILE: tmp_path / Contract.FILE, EvalFiles.TOKENS: stored(tmp_path / "rows.bin", rows)})
    outputs = list(map(Session(encoder(LENGTH)), rows))
    assert not np.array_equal(outputs[0]["vectors"], outputs[1]["vectors"])
    first, second = without_padding(outputs, data)
    np.testing.assert_array_equal(first["vectors"], second["vectors"])


def test_a_self_test_is_the_same_whatever_the_texts_are(tmp_path):
    ours = self_test_inputs(CONTRACT, stored(tmp_path / "a.bin", [sample()]), "invented").shipped
    theirs = self_test_inputs(CONTRACT, stored(tmp_path / "b.bin", [sample(real=["the"])]), "invented").shipped
    np.testing.assert_equal(ours, theirs)


@pytest.mark.parametrize("architecture", ["GPT2LMHeadModel", "LlamaForCausalLM", "T5ForConditionalGeneration"])
def test_a_generating_architecture_is_refused_by_name(tmp_path, architecture):
    (tmp_path / "config.json").write_text(json.dumps({"architectures": [architecture]}))
    with pytest.raises(BuildError, match=f"generates text in a loop.*{architecture}"):
        refuse_generating_folder(tmp_path / "config.json", "The model")


@pytest.mark.parametrize("architecture", ["BertForMaskedLM", "T5EncoderModel", "WhisperForConditionalGeneration"])
def test_an_encoder_is_not(tmp_path, architecture):
    (tmp_path / "config.json").write_text(json.dumps({"architectures": [architecture]}))
    assert refuse_generating_folder(tmp_path / "config.json", "The model") is None


def with_cache(graph):
    graph.input.append(helper.make_tensor_value_info("past_key_values.0.key", TensorProto.FLOAT, [1, 2, None, 8]))


def with_search(graph):
    graph.node.append(helper.make_node("BeamSearch", ["input_ids"], ["sequences"], domain="com.microsoft"))


def with_loop(graph):
    body = models.graph([("MatMul", "x w", "scores"), ("ArgMax", "scores", "token")], {}, {}).graph
    graph.node.append(helper.make_node("Loop", ["", ""], ["tokens"], body=body))


@pytest.mark.parametrize(
    ("change", "sign"), [(with_cache, "past_key_values.0.key"), (with_search, "BeamSearch"), (with_loop, "Loop")]
)
def test_a_generating_graph_is_refused_by_name(change, sign):
    graph = encoder().graph
    refuse_generating_graph(graph, "The model")
    change(graph)
    with pytest.raises(BuildError, match=f"generates text in a loop.*{sign}"):
        refuse_generating_graph(graph, "The model")


def test_a_hub_model_comes_with_its_tokenizer_and_its_pooling(tmp_path):
    wanted = ["model.safetensors", "config.json", "tokenizer.json", "modules.json", "1_Pooling/config.json"]
    offered = [*wanted, "vocab.txt", "onnx/model.onnx", "README.md"]
    assert hub_files(parse_location("hf://a/b", tmp_path), offered) == wanted
