"""Text models in whole builds."""

import json
import subprocess

import numpy as np
import pytest

from kit import models
from kit.bundles import laid_out, members
from kit.project import python_of
from kit.texts import ID, TOPICS, encoder, labelled_texts, write_tokenizer
from toolchain.sources.environments import BASE, TORCH

CLASSIFIER = """
datasets.cal.source = "cal.txt"
datasets.val = { source = "val.csv", labels = "val.csv", classes = "topics.txt" }

[models.net]
source = "net.onnx"
task = "classification"
outputs = ["logits"]
calibration = "cal"
validation = "val"
feed.input_ids = { tokenizer = "tokenizer.json", length = 16 }
"""
ON_IDS = """
datasets.ids.source = "ids.npz"
targets.rknn = { chips = ["rk3588"], precision = "float16" }

[models.net]
source = "net.onnx"
task = "embedding"
calibration = "ids"
targets = ["rknn"]
"""
MAKE_MODELS = """
import json, pathlib, torch, transformers
torch.manual_seed(0)
small = dict(vocab_size=5000, hidden_size=16, intermediate_size=32, num_hidden_layers=1, num_attention_heads=2)
transformers.BertForSequenceClassification(transformers.BertConfig(**small)).save_pretrained("classifier")
transformers.BertModel(transformers.BertConfig(**small)).save_pretrained("sentences")
modules = [{"type": f"sentence_transformers.models.{kind}", "path": path} for kind, path in
           [("Transformer", ""), ("Pooling", "1_Pooling"), ("Normalize", "2_Normalize")]]
pathlib.Path("sentences/modules.json").write_text(json.dumps(modules))
pathlib.Path("sentences/1_Pooling").mkdir()
pathlib.Path("sentences/1_Pooling/config.json").write_text('{"pooling_mode_mean_tokens": true}')
sizes = {f"{part}_{key}": 2 for part in ("encoder", "decoder") for key in ("layers", "attention_heads", "ffn_dim")}
whisper = transformers.WhisperConfig(d_model=8, **sizes)
transformers.WhisperForConditionalGeneration(whisper).save_pretrained("whisper")
transformers.WhisperFeatureExtractor().save_pretrained("whisper")
speech = transformers.Wav2Vec2Config(**small | {"vocab_size": 32}, conv_dim=[4] * 7, num_conv_pos_embedding_groups=2)
transformers.Wav2Vec2ForCTC(speech).save_pretrained("wav2vec2")
transformers.Wav2Vec2FeatureExtractor().save_pretrained("wav2vec2")
"""


def test_a_classifier_is_built_from_texts_and_its_bundle_reads_them(project):
    models.save(encoder(), project / "net.onnx")
    write_tokenizer(project / "tokenizer.json")
    validating = labelled_texts(36, seed=1)
    project.write("cal.txt", "\n".join(text for text, _ in labelled_texts(16, seed=0)))
    project.write("val.csv", "text,label\n" + "".join(f"{text},{topic}\n" for text, topic in validating))
    project.write("topics.txt", "\n".join(TOPICS))

    built = project.write("models.toml", CLASSIFIER).doit("build")

    assert project.results()["net", "onnx-int8"]["value"] == 1
    assert "image" not in built.text
    (name,) = project.bundles()
    files = members(project, name.removesuffix(".tar.gz"))
    published = b"".join([*files.values(), (project / "artifacts/report.html").read_bytes()])
    assert not any(text.encode() in published for text, _ in validating)
    predict = laid_out(files, project / "bundle") / "predict.py"
    printed = subprocess.check_output([BASE.python, predict, "--json", "--text", "The Heron and the wren"])
    assert json.loads(printed)["answers"][0]["label"] == "bird"


@pytest.mark.thorough
def test_ids_reach_the_simulator_exactly_in_a_length_that_the_arrays_choose(project):
    models.save(encoder(), project / "net.onnx")
    rows = [[ID[word] for word in text.split()] for text, _ in labelled_texts(80, seed=0)]
    ids = np.array([row + [0] * (12 - len(row)) for row in rows])
    np.savez(project / "ids.npz", input_ids=ids, attention_mask=(ids > 0).astype(int))

    project.write("models.toml", ON_IDS).doit("build")

    assert project.results()["net", "rknn-rk3588"]["value"] > 0.999


@pytest.mark.thorough
def test_encoders_of_transformers_import_with_no_keys(project):
    subprocess.run([python_of(TORCH), "-c", MAKE_MODELS], cwd=project.root, check=True)
    found = {name: project.inspect(project / name) for name in ("classifier", "sentences", "wav2vec2", "whisper")}
    shapes = {name: [each["shape"] for each in facts["outputs"]] for name, facts in found.items()}
    assert shapes == {
        "classifier": [[1, 2]],
        "sentences": [[1, 16]],
        "wav2vec2": [[1, 499, 32]],
        "whisper": [[1, 1500, 8]],
    }
    assert [facts["task"] for facts in found.values()] == ["classification", "embedding", "generic", "generic"]
