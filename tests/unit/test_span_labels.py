"""Labels for sound: for spans of time, and for a model that gives a single score."""

import pytest

from toolchain.data.requests import ReadLabels
from toolchain.data.workers.labels.reading import read_labels
from toolchain.data.yes_or_no import as_yes_or_no
from toolchain.errors import BuildError
from toolchain.kinds.base import installed_kinds
from toolchain.kinds.workers.renumbering import renumbered
from toolchain.records.classes import LabelClasses
from toolchain.records.codec import Symbol
from toolchain.records.dataset import DatasetIndex, Labels, Sample

NAMES = ["a.wav", "b.FLAC", "c.ogg"]
SPANS = [[[0.5, 1.25, 1], [61.0, 62.0, 0]], [[2.0, 3.0, 1]], []]


def read(out, files, *, task="multilabel", names=NAMES, classes=None):
    for name, text in files.items():
        (out / name).write_bytes(text.encode())
    if classes:
        (out / "classes").write_text(classes)
    DatasetIndex("sounds", [Sample(name, name, name, seconds=70.0) for name in names]).save(out)
    request = ReadLabels(
        reader=Symbol(installed_kinds()[task].labels.reader),
        label={name: out / name for name in files},
        classes={"classes": out / "classes"} if classes else {},
        index=out / DatasetIndex.FILE,
        title="labels",
        names=names,
        ordered=False,
        pattern=None,
        offset=0,
        with_samples=len(files) != 1,
        whole_images=False,
    )
    read_labels(out, request)
    return Labels.read(out / Labels.FILE)


@pytest.mark.parametrize("task", ["multilabel", "classification"])
@pytest.mark.parametrize(
    "files",
    [
        {"a.txt": "0.500000\t1.250000\tdog\n\\\t100\t900\n61\t62\tcar horn\n", "b.txt": "2\t3\tdog\n", "c.txt": ""},
        {"a.TXT": "\ufeff0,5\t1,25\tdog\r\n61,0\t62,0\tcar horn\r\n", "b.lab": "2 3 dog", "c.txt": "\n"},
        {"a.csv": "start,end,label\n.5,1.25,dog\n61,62,car horn", "b.csv": "start,end,label\n2,3,dog", "c.csv": ""},
        {"all.csv": "Sounds\nFile;Start (s);End (s);Sound\na.wav;0,5;1,25;dog\nA;1:01;1:02;car horn\nb;2;3;dog"},
        {"all.tsv": "filename\tonset\toffset\tevent_label\na\t.5\t1.25\tdog\na\t61\t62\tcar horn\nb\t2\t3\tdog\nc"},
        {"all.csv": "label,start_ms,duration_ms,path\ndog,500,750,x/a.wav\ncar horn,61000,1000,a\ndog,2000,1000,b"},
    ],
)
def test_every_form_gives_the_same_spans(tmp_path, task, files):
    labels = read(tmp_path, files, task=task)
    assert (labels.labels, labels.names, labels.spans) == (SPANS, ["car horn", "dog"], True)


def test_the_speakers_of_rttm_are_speech_and_their_names_are_dropped(tmp_path):
    text = "SPEAKER a 1 0.5 0.75 <NA> <NA> Alice <NA> <NA>\nSPEAKER b 1 2 1 <NA> <NA> Bob <NA> <NA>\n"
    labels = read(tmp_path, {"all.rttm": text})
    assert (labels.labels, labels.names) == ([[[0.5, 1.25, 0]], [[2, 3, 0]], []], ["speech"])


def test_a_table_without_times_labels_whole_files(tmp_path):
    labels = read(tmp_path, {"all.csv": "a.wav,0\nb.flac,1\nc.ogg,1"}, task="classification")
    assert (labels.labels, labels.spans) == ([0, 1, 1], None)


def test_a_sentence_is_no_heading(tmp_path):
    text = "a.wav,from start to end\nb.flac,stop\nc.ogg,go"
    assert read(tmp_path, {"all.csv": text}, task="generic").labels == ["from start to end", "stop", "go"]


def test_a_folder_for_no_class_gives_its_sounds_none(tmp_path):
    names = ["_background_noise_/a.wav", "dog/b.wav"]
    assert read(tmp_path, {}, names=names, classes="cat\ndog").labels == [[], [1]]


@pytest.mark.parametrize(
    ("files", "problem"),
    [
        ({"a.txt": "1\t2\tdog", "b.txt": ""}, "no label file for c.ogg"),
        ({"a.txt": "1\t2\tdog\ndog", "b.txt": "", "c.txt": ""}, "a.txt, line 2 is no span of time"),
        ({"all.csv": "file,start,end\na,8000,16000"}, "line 2: the span starts at 8000 s, but a.wav lasts only 70 s"),
        ({"all.csv": "file,start,end\na,2,1"}, "line 2: the span ends before it starts"),
        ({"all.csv": "file,start,end\na,soon,1"}, "line 2: 'soon' is not a time"),
        ({"all.csv": "file,start,end\nz,1,2"}, "a span for none of the dataset's files"),
    ],
)
def test_bad_spans_are_refused_with_their_line(tmp_path, files, problem):
    with pytest.raises(BuildError, match=problem):
        read(tmp_path, files)


def decided(out, files, task, **more):
    labels = read(out, files, task=task, **more)
    found = LabelClasses.read(out / LabelClasses.FILE)
    numbers, names = as_yes_or_no(found, yes_class=installed_kinds()[task].yes_class, has_class_file="classes" in more)
    return renumbered(labels, found.shape, numbers).labels, names


def test_a_single_score_stands_for_the_folder_that_is_not_the_background(tmp_path):
    names = ["hey kiln/a.wav", "negative/b.wav"]
    assert decided(tmp_path, {}, "classification", names=names) == ([1, 0], ["negative", "hey kiln"])
    assert decided(tmp_path, {}, "multilabel", names=names) == ([[0], []], ["hey kiln"])


def test_spans_of_what_was_said_are_all_yes_and_their_words_are_dropped(tmp_path):
    files = {"a.txt": "0\t1\tmy secret\n1\t2\tsilence", "b.txt": "2\t3\tyours", "c.txt": "4\t5"}
    assert decided(tmp_path, files, "multilabel") == ([[[0, 1, 0]], [[2, 3, 0]], [[4, 5, 0]]], ["yes"])


def test_the_time_between_spans_is_named_after_what_it_lacks(tmp_path):
    files = {"a.txt": "0\t1\tspeech", "b.txt": "2\t3\tspeech", "c.txt": ""}
    _, names = decided(tmp_path, files, "classification")
    assert names == ["no speech", "speech"]


def test_two_names_that_could_each_be_yes_are_refused(tmp_path):
    with pytest.raises(BuildError, match="nothing tells which of music, speech it stands for"):
        decided(tmp_path, {}, "multilabel", names=["music/a.wav", "speech/b.wav"])
