"""A bundle's predict.py and `load`, for sound, texts, arrays, several inputs and state."""

import json
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import soundfile
from PIL import Image

from kit.fed_bundles import RATE, SOUND, array, fed_bundle, loudness_bundle, picture, predicted, summing_bundle
from toolchain.board.answers import Span
from toolchain.board.arguments import UsageError, paired
from toolchain.board.bundles import load
from toolchain.board.charts import COLOURS, MARGIN, TEXT, WIDTH, chart_of
from toolchain.board.imaging import Pillow
from toolchain.board.timeline import clock, summary_of

SAMPLES = np.random.default_rng(0).uniform(-1, 1, 203).astype(np.float32)
STARTS = range(0, 194, 8)
SUMS = np.cumsum([SAMPLES[start : start + 10].mean() for start in STARTS])


@pytest.fixture
def predict(out, monkeypatch, capsys):
    return lambda bundle, *words: predicted(bundle, words, monkeypatch, capsys)


def value(answers):
    (answer,) = answers
    return float(np.ravel(answer["values"])[0])


def sums(spans):
    return [value(each["answers"]) for each in spans]


def frame(level):
    return np.full((6, 8, 3), level, np.uint8)


def test_json_has_each_whole_window_with_the_state_carried_and_left_out(tmp_path, predict):
    soundfile.write("a.wav", SAMPLES, RATE, subtype="FLOAT")
    status, printed, _ = predict(summing_bundle(tmp_path / "b"), "--json", "a.wav", "a.wav")
    first, second = map(json.loads, printed.splitlines())
    assert (status, first["sound"], first) == (0, "a.wav", second)
    assert [(each["start"], each["end"]) for each in first["answers"]] == [(at / 100, (at + 10) / 100) for at in STARTS]
    assert {each["answers"][0]["output"] for each in first["answers"]} == {"sum"}
    assert sums(first["answers"]) == pytest.approx(SUMS, abs=1e-5)


@pytest.mark.parametrize("seed", range(3))
def test_live_chunks_of_any_length_give_the_answers_of_the_whole_recording(tmp_path, seed):
    model = load(summing_bundle(tmp_path))
    chunks = np.split(SAMPLES, np.sort(np.random.default_rng(seed).integers(0, len(SAMPLES), 30)))
    session = model.session(rate=RATE)
    assert sums(span for chunk in chunks for span in session(chunk)) == pytest.approx(SUMS, abs=1e-5)
    assert sums(model.stream(iter(chunks), rate=RATE)) == pytest.approx(SUMS, abs=1e-5)
    assert sums(model(SAMPLES, rate=RATE)) == pytest.approx(SUMS, abs=1e-5)


def test_sound_at_another_rate_gives_a_files_answers_in_chunks_too(tmp_path):
    model = load(summing_bundle(tmp_path / "b"))
    pcm = (SAMPLES.repeat(3) * 20_000).astype(np.int16)
    soundfile.write(tmp_path / "a.flac", pcm, 3 * RATE)
    session = model.session(rate=3 * RATE)
    live = [span for chunk in np.array_split(pcm, 7) for span in session(chunk)] + session.finish()
    assert len(live) == len(STARTS)
    assert sums(live) == pytest.approx(sums(model(tmp_path / "a.flac")), abs=1e-4)


def test_sessions_share_nothing_and_a_reset_starts_again(tmp_path):
    model = load(summing_bundle(tmp_path))
    one = model.session(rate=RATE)
    other = model.session(rate=RATE)
    heard = one(SAMPLES[:95])
    other(np.ones(55, np.float32))
    assert sums(heard + one(SAMPLES[95:])) == pytest.approx(SUMS, abs=1e-5)
    other.reset()
    again = other(SAMPLES)
    assert again[0]["start"] == 0 and sums(again) == pytest.approx(SUMS, abs=1e-5)


@pytest.mark.parametrize(
    ("given", "rate", "message"),
    [
        (SAMPLES, None, "as in rate=16000"),
        (SAMPLES[None], RATE, "transpose"),
        (SAMPLES * 32768, RATE, "lie from -1 to 1"),
        (SAMPLES.tobytes(), RATE, "frombuffer"),
        (SAMPLES.tolist(), RATE, "numpy array"),
        (SAMPLES[:10], RATE, "model.session"),
    ],
)
def test_sound_that_would_give_wrong_answers_is_refused(tmp_path, given, rate, message):
    with pytest.raises((ValueError, TypeError), match=message):
        load(summing_bundle(tmp_path))(given, rate=rate)


def test_a_recording_is_summed_up_and_drawn(tmp_path, predict):
    soundfile.write("a.wav", np.repeat([0.1, 0.9, 0.2], [802, 6400, 800]), RATE, subtype="FLOAT")
    status, printed, _ = predict(loudness_bundle(tmp_path / "b"), "a.wav", "--draw", "a.png")
    assert (status, printed.splitlines()) == (
        0,
        [
            "a.wav",
            "  0:00.00 to 0:08.00  quiet 0.90",
            "  0:08.00 to 1:12.08  loud 0.90",
            "  1:12.08 to 1:20.02  quiet 0.80",
        ],
    )
    assert np.all(np.asarray(Image.open("a.png")) == COLOURS[0], axis=2).sum() >= 2 * WIDTH


def test_a_chart_keeps_a_peak_that_is_shorter_than_a_pixel():
    spans = [
        Span(start=at, end=at + 1, answers=[{"label": "bang", "score": float(at == 5003)}]) for at in range(10_000)
    ]
    top_row = chart_of({"": spans}, Pillow())[TEXT, MARGIN : MARGIN + WIDTH]
    assert np.flatnonzero((top_row == COLOURS[0]).all(1)).tolist() == [WIDTH // 2]


def test_answers_that_are_no_scores_are_listed_and_not_drawn():
    spans = [Span(start=at, end=at + 1, answers=[{"output": "e", "values": np.arange(-9.0, 9)}]) for at in range(25)]
    lines = list(summary_of(spans, task="embedding"))
    assert len(lines) == 11 and lines[-1] == "and 15 more windows, which --json gives"
    with pytest.raises(ValueError, match="no scores"):
        chart_of({"": spans}, Pillow())
    assert [clock(each) for each in (59.999, 3725.5)] == ["1:00.00", "1:02:05.50"]


def test_live_sound_comes_on_standard_input(tmp_path, predict, monkeypatch):
    reading, writing = os.pipe()
    os.write(writing, np.repeat([100, 30_000], 82).astype("<i2").tobytes())
    os.close(writing)
    with os.fdopen(reading) as stdin:
        monkeypatch.setattr(sys, "stdin", stdin)
        status, printed, _ = predict(loudness_bundle(tmp_path / "b"), "-", "--rate", str(RATE))
    assert (status, printed.splitlines()) == (0, ["from 0:00.00  quiet 1.00", "from 0:00.80  loud 0.92"])


def test_the_frames_of_a_stream_carry_its_state_in_order_and_no_other_streams(tmp_path):
    model = load(summing_bundle(tmp_path, picture("x")))

    def totals(levels):
        return list(map(value, model.stream(map(frame, levels))))

    cameras = [range(40), range(100, 140), [1] * 40]
    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(totals, cameras)) == [np.cumsum(each).tolist() for each in cameras]


def test_plain_calls_carry_state_for_one_thread_until_a_reset(tmp_path):
    model = load(summing_bundle(tmp_path, picture("x")))
    assert [value(model(frame(5))) for _ in range(3)] == [5, 10, 15]
    with ThreadPoolExecutor(1) as pool:
        with pytest.raises(RuntimeError, match="Give each camera its own"):
            pool.submit(model, frame(1)).result()
        model.reset()
        assert value(pool.submit(model, frame(1)).result()) == 1


def test_each_file_of_steps_is_one_stream(tmp_path, predict):
    np.save("steps.npy", np.ones((3, 4), np.float32))
    status, printed, _ = predict(summing_bundle(tmp_path / "b", array("x", 1, 4)), "steps.npy", "steps.npy", "--json")
    lines = list(map(json.loads, printed.splitlines()))
    assert (status, [(each["row"], value(each["answers"])) for each in lines]) == (0, [(0, 1), (1, 2), (2, 3)] * 2)


def test_run_takes_state_as_any_other_input(tmp_path):
    model = load(summing_bundle(tmp_path, array("x", 1, 4)))
    assert model.run({"x": np.ones(4), "total": np.full((1, 1), 2)})["next_total"] == 3
    with pytest.raises(ValueError, match="has none for total"):
        model.run({"x": np.ones(4)})


@pytest.fixture
def stereo(tmp_path, out):
    Image.fromarray(frame(30)).save("l.png")
    Image.fromarray(frame(10)).save("r.png")
    inputs = [picture("left"), picture("right", color="gray")]
    work = "return [inputs[0].mean() - inputs[1].mean()]"
    return fed_bundle(tmp_path / "b", inputs=inputs, outputs=[array("gap", 1)], work=work)


def test_several_inputs_come_by_name_or_in_order(stereo):
    model = load(stereo)
    assert value(model({"right": "r.png", "left": frame(30)})) == value(model([frame(30), "r.png"])) == 20
    assert list(map(value, model.stream((frame(level), frame(1)) for level in range(1, 9)))) == list(range(8))
    with pytest.raises(TypeError, match="a dict with these keys: left, right"):
        model(frame(1))


@pytest.mark.parametrize("words", ["l.png r.png", "right=r.png left=l.png", "right=r.png l.png"])
def test_the_command_line_takes_a_file_for_each_input(stereo, predict, words):
    status, printed, _ = predict(stereo, *words.split(), "--json", "--draw", "drawn.png")
    line = json.loads(printed)
    assert (status, line["inputs"], value(line["answers"])) == (0, {"left": "l.png", "right": "r.png"}, 20)
    assert Image.open("drawn.png").getpixel((0, 0)) == (30, 30, 30)


def test_a_picture_beside_a_sound_is_the_same_in_each_window(tmp_path):
    work = "return [inputs[0].mean() + inputs[1].mean()]"
    model = load(fed_bundle(tmp_path, inputs=[picture("face"), SOUND], outputs=[array("y", 1)], work=work))
    assert sums(model({"face": frame(7), "sound": np.zeros(26)}, rate=RATE)) == [7, 7, 7]


@pytest.mark.parametrize(
    ("bundle", "words", "message"),
    [
        ("stereo", "l.png", "each sample is an image for left and an image for right"),
        ("sound", "l.png", "error: l.png: it is no WAV"),
        ("sound", "gone.wav", "error: gone.wav: "),
        ("sound", "-", "needs both - and --rate"),
        ("sound", "--text hello", "takes no text, but a sound file"),
        ("array", "x.npy --draw x.png", "nothing to draw for a model that takes only arrays"),
        ("array", "x.npy", "takes the shape [1, 4], and not [2, 5]"),
        ("array", "l.png", "l.png is no .npy or .npz file"),
    ],
)
def test_mistakes_are_named(tmp_path, stereo, predict, bundle, words, message):
    np.save("x.npy", np.zeros((2, 5)))
    makers = {
        "stereo": lambda: stereo,
        "sound": partial(summing_bundle, tmp_path / "s"),
        "array": partial(summing_bundle, tmp_path / "a", array("x", 1, 4)),
    }
    status, _, notes = predict(makers[bundle](), *words.split())
    assert status and message in f"{status} {notes}"


def test_a_text_loses_its_padding_and_says_when_it_was_cut(tmp_path, predict):
    words = {"model": {"type": "WordLevel", "vocab": {"?": 0, "a": 1, "b": 2}, "unk_token": "?"}}
    tokenizer = json.dumps({"version": "1.0", "pre_tokenizer": {"type": "Whitespace"}, **words})
    ids = {"name": "ids", "dtype": "int64", "shape": [1, 3], "tokens": {"role": "ids", "pad_id": 0, "outputs": ["y"]}}
    bundle = fed_bundle(
        tmp_path / "b",
        inputs=[ids],
        outputs=[array("y", 1, 3)],
        work="return inputs",
        files={"tokenizer.json": tokenizer.encode()},
        tokenizer="tokenizer.json",
    )
    Path("a.txt").write_text("\ufeffb a b a\r\n")
    short = json.loads(predict(bundle, "--text", "a b", "--json")[1])
    long = json.loads(predict(bundle, "a.txt", "--json")[1])
    assert short == {"text": "a b", "answers": [{"output": "y", "values": [[1, 2]]}]}
    assert long == {"file": "a.txt", "answers": [{"output": "y", "values": [[2, 1, 2]], "truncated": True}]}
    assert [each[0]["values"].tolist() for each in load(bundle).stream(["b", "a.txt"])] == [[[2]], [[1]]]


def test_the_help_speaks_only_of_what_the_bundle_takes(tmp_path, predict):
    status, printed, _ = predict(summing_bundle(tmp_path / "b"), "--help")
    assert status == 0 and "--rate" in printed
    assert not any(word in printed for word in ("image", "video", "frame", "text", ".npy"))


def test_one_query_goes_with_each_passage():
    assert paired(["q"], ["a", "b"]) == [("q", "a"), ("q", "b")]
    assert paired(["q", "r"], ["a", "b"]) == [("q", "a"), ("r", "b")]
    with pytest.raises(UsageError, match="one for each --pair"):
        paired([], ["a"])
