"""From a file of texts, or an array of ids, to a model's inputs."""

import csv
import io
import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kit.texts import ID, WORDS, write_tokenizer
from toolchain.board.text import Padding, TextReader
from toolchain.cli.run_samples import is_divided_alike
from toolchain.config.schema import Dataset
from toolchain.data.requests import CheckTexts, ChooseInputs, MakeSamples
from toolchain.data.text_sets import holds_texts
from toolchain.data.workers.front_ends.base import Given
from toolchain.data.workers.front_ends.tokens import TokenReader
from toolchain.data.workers.input_choices import choose_inputs
from toolchain.data.workers.text_tables import read_table
from toolchain.data.workers.texts import check_texts
from toolchain.data.workers.token_entries import token_entries
from toolchain.errors import BuildError
from toolchain.records.contract import Input
from toolchain.records.dataset import DatasetIndex, Sample, SampleFile, Texts
from toolchain.records.tokens import TOKENIZER, TokenizerInfo, Tokens
from toolchain.sources.shapes import InputChoices

PAD = ID["[PAD]"]


def token_inputs(length=8, *, pad_id=PAD):
    tokens = {
        "input_ids": Tokens(role="ids", pad_id=pad_id, vocabulary=len(WORDS), outputs=("vectors",)),
        "attention_mask": Tokens(role="attention_mask"),
        "token_type_ids": Tokens(role="type_ids"),
    }
    return [
        Input(name=name, shape=[1, length], dtype="int64", channels_last=False, tokens=each)
        for name, each in tokens.items()
    ]


def ids_of(words):
    return [ID[word] for word in words.split()]


def table_of(name, content, columns=()):
    return read_table(content, name=name, title=name, columns=columns)


@pytest.fixture(scope="module")
def tokenizer(tmp_path_factory):
    return write_tokenizer(tmp_path_factory.mktemp("tokenizer") / TOKENIZER)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", 'text,label\n"Good, very good",yes\nIt is bad,no\n'),
        ("a.csv", "id;Sentiment;Review\n1;yes;Good, very good\n2;no;It is bad\n"),
        ("a.csv", 'yes,"Good, very good"\nno,It is bad\n'),
        ("a.tsv", "sentence\tlabel\nGood, very good\tyes\n\nIt is bad\tno"),
        ("a.txt", "Good, very good\tyes\nIt is bad\tno\n"),
        ("a.jsonl", '{"label": "yes", "text": "Good, very good"}\n{"text": "It is bad", "label": "no"}\n'),
    ],
)
def test_a_table_is_read_as_people_save_it(name, content):
    table = table_of(name, content)
    assert table.texts(()) == [["Good, very good"], ["It is bad"]]
    assert table.labels(()) == ["yes", "no"]


@given(st.lists(st.text('ab ,;"|\t\n', min_size=1).map(str.strip).filter(bool), min_size=1, max_size=6))
def test_any_text_survives_a_spreadsheet(texts):
    saved = io.StringIO()
    csv.writer(saved, lineterminator="\n").writerows([("text", "label"), *((text, "x") for text in texts)])
    assert table_of("a.csv", saved.getvalue()).texts(()) == [[text] for text in texts]


def test_the_second_text_of_a_pair_is_neither_dropped_nor_taken_for_a_label():
    table = table_of("a.csv", "Query,Passage\nWho is it?,It is a wren.\nAnd that?,That is a heron.\n")
    with pytest.raises(BuildError, match=r'columns = \["query", "passage"\]'):
        table.texts(())
    with pytest.raises(BuildError, match="has no labels: column 2 holds further texts"):
        table.labels(("query",))
    intents = table_of("a.csv", "text,wish\n" + "Lights please,turn it on\nDark please,turn it off\n" * 2)
    assert intents.labels(()) == ["turn it on", "turn it off"] * 2


def test_columns_name_a_pair():
    content = "question,passage,label\nWho is it now?,It is a wren.,1\n"
    assert table_of("a.csv", content).texts(("passage", "question")) == [["It is a wren.", "Who is it now?"]]
    with pytest.raises(BuildError, match="several columns of text: question, passage"):
        table_of("a.csv", content).texts(())


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("text,label\nGood, very good,yes\n", "line 2 does not have a cell for each heading"),
        ("text,label\nGood,yes\n,no\n", "line 3 has no text"),
    ],
)
def test_a_bad_row_is_named(content, message):
    with pytest.raises(BuildError, match=message):
        table_of("a.csv", content).texts(())


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("A wren sang.\nIron is a metal.\n", True),
        ("今天天气很好\n", True),
        ("my photos/a cat.jpg\nmy photos/a dog.jpg\n", False),
        ("a.wav yes please\nb.wav no thanks\n", False),
    ],
)
def test_texts_are_told_from_a_list_of_files(tmp_path, content, expected):
    path = tmp_path / "list.txt"
    path.write_text(content, encoding="utf-8")
    assert holds_texts(path.name, path, lambda name: None) is expected


def test_the_index_holds_no_text_and_knows_copies(tmp_path, out):
    path = tmp_path / "texts.txt"
    path.write_text("A secret wren\r\na  SECRET wren\r\nA heron\r\n", encoding="utf-8-sig")
    check_texts(out, CheckTexts(text={path.name: path}, stacked=True))
    first, copy, other = DatasetIndex.read(out / DatasetIndex.FILE).samples
    assert first.sha256 == copy.sha256 != other.sha256
    assert "wren" not in (out / DatasetIndex.FILE).read_text()
    assert Texts.read(out / Texts.FILE).by_sample[first.name] == ["A secret wren"]


@pytest.mark.parametrize(("words", "most", "length"), [(5, 512, 128), (200, 512, 256), (900, 384, 384), (5, 77, 77)])
def test_the_length_holds_every_text_that_the_model_can_take(tmp_path, out, tokenizer, words, most, length):
    path = tmp_path / "texts.txt"
    path.write_text("the wren\n" + "iron " * words)
    check_texts(tmp_path, CheckTexts(text={path.name: path}, stacked=True))
    TokenizerInfo(vocabulary=len(WORDS), pad_id=PAD, most_tokens=most).save(tmp_path)
    files = {TOKENIZER: tokenizer, TokenizerInfo.FILE: tmp_path / TokenizerInfo.FILE}
    request = ChooseInputs(arrays={}, index=tmp_path / DatasetIndex.FILE, texts=tmp_path / Texts.FILE, tokenizer=files)
    choose_inputs(out, request)
    assert InputChoices.read(out / InputChoices.FILE).tokens == length


def test_a_short_text_is_padded_and_a_long_one_keeps_its_last_special_token(tokenizer):
    read = TextReader(tokenizer, token_entries(token_inputs(6)))
    short = read("The wren")
    assert short.arrays["input_ids"].tolist() == [ids_of("[CLS] the wren [SEP] [PAD] [PAD]")]
    assert short.arrays["attention_mask"].tolist() == [[1, 1, 1, 1, 0, 0]]
    assert not short.truncated
    long = read("iron and zinc and copper")
    assert long.arrays["input_ids"].tolist() == [ids_of("[CLS] iron and zinc and [SEP]")]
    assert long.truncated


def test_the_longer_text_of_a_pair_is_cut(tokenizer):
    arrays = TextReader(tokenizer, token_entries(token_inputs(6)))(("wren", "iron and zinc")).arrays
    assert arrays["input_ids"].tolist() == [ids_of("[CLS] wren [SEP] iron and [SEP]")]
    assert arrays["token_type_ids"].tolist() == [[0, 0, 0, 1, 1, 1]]


def test_a_tokenizers_own_padding_and_limit_are_set_aside(tmp_path, tokenizer):
    description = json.loads(tokenizer.read_text())
    description["truncation"] = {"max_length": 3, "strategy": "LongestFirst", "direction": "Right", "stride": 0}
    (tmp_path / TOKENIZER).write_text(json.dumps(description))
    arrays = TextReader(tmp_path / TOKENIZER, token_entries(token_inputs()))("iron and zinc").arrays
    assert arrays["attention_mask"].sum() == 5


def from_arrays(inputs, **arrays):
    reader = TokenReader(inputs, MakeSamples(image={}, index=None, inputs=inputs, loader=None, code={}))
    sample = Sample(name="row 0", file="ids.npz", sha256="")
    file = SampleFile(file="ids.npz", sha256="")
    (row,) = reader(Given(sample=sample, file=file, path=None, title="ids.npz", arrays=arrays))
    return {name: values[0].tolist() for name, values in row.items()}


def test_ids_alone_are_padded_and_get_their_mask():
    assert from_arrays(token_inputs(4), input_ids=np.array([1, 4099, PAD], np.int32)) == {
        "input_ids": [1, 4099, PAD, PAD],
        "attention_mask": [1, 1, 0, 0],
        "token_type_ids": [0, 0, 0, 0],
    }


@pytest.mark.parametrize(
    ("ids", "pad_id", "message"),
    [
        (np.array([1, 4099], np.float16), PAD, "not exact"),
        (np.array([1, len(WORDS)]), PAD, "all that the model knows"),
        (np.ones(5, int), PAD, "padded or cut to 4 tokens"),
        (np.ones(4, int), None, "its padding is unknown"),
    ],
)
def test_ids_that_would_give_wrong_answers_are_refused(ids, pad_id, message):
    with pytest.raises(BuildError, match=message):
        from_arrays(token_inputs(4, pad_id=pad_id), input_ids=ids)


def test_only_real_tokens_are_left_in_an_output():
    padding = Padding(token_entries(token_inputs(5)))
    sample = {"attention_mask": np.array([[0, 1, 1, 0, 0]])}
    outputs = {"vectors": np.arange(5).reshape(1, 5, 1), "logits": np.arange(5)[None]}
    assert padding.cut_from(outputs, sample)["vectors"].ravel().tolist() == [1, 2]
    hidden = padding.hidden_in(outputs, sample)
    assert hidden["vectors"].ravel().tolist() == [1, 2, 1, 2, 1]
    assert hidden["logits"] is outputs["logits"]


@pytest.mark.parametrize(
    ("headings", "columns", "expected"),
    [("query,passage", ("passage",), True), ("text,note", ("passage",), False), ("a,b", ("a", "b"), True)],
)
def test_run_reads_a_table_of_pairs_as_the_gate_did(tmp_path, headings, columns, expected):
    (tmp_path / "a.csv").write_text(f"{headings}\nWho is it?,It is a wren.\n")
    validation = Dataset(source="val.csv", columns=columns)
    assert is_divided_alike(tmp_path / "a.csv", token_inputs()[:1], validation) == expected
