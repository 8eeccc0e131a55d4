"""Models that give a picture: how it is read, when the float model is doubted, and what the gate lets through."""

from dataclasses import replace

import cv2
import numpy as np
import pytest

from kit.project import REPOSITORY
from kit.restoring import TILE, Exam, doubled, jittered, noisy, scene, smoothed
from toolchain.board.answers import Scene, as_json, in_words
from toolchain.board.drawing import Canvas
from toolchain.board.frames import as_frame
from toolchain.board.imaging import Pillow
from toolchain.cli import diff as command
from toolchain.data.workers.pieces import by_run
from toolchain.errors import BuildError
from toolchain.kinds.image_to_image.board.answers import output_picture
from toolchain.kinds.image_to_image.kind import DECODERS
from toolchain.kinds.image_to_image.workers.evidence import verdict
from toolchain.kinds.image_to_image.workers.fidelity import psnr, ssim
from toolchain.kinds.image_to_image.workers.levels import levels_for
from toolchain.kinds.image_to_image.workers.loss import AddedError
from toolchain.kinds.workers.metric import Case, MetricInput
from toolchain.kinds.workers.views import Views
from toolchain.records.contract import Levels
from toolchain.records.manifest import Manifest
from toolchain.records.score import Validation
from toolchain.validate.workers.fed_pixels import FedPixels
from toolchain.validate.workers.picture_outputs import doubt_of_pictures

CLEAN = [scene(seed) for seed in range(16)]
NOISY = [noisy(each, seed) for seed, each in enumerate(CLEAN)]
LARGE = [cv2.resize(each, None, fx=2, fy=2, interpolation=cv2.INTER_CUBIC) for each in CLEAN]


def upscaler(x):
    return doubled(smoothed(x))


def red(x):
    return x[:, :1]


def answer_of(exam, model, decoder="image"):
    """What a bundle would make of the first picture."""
    evaluator = exam.evaluator(model, decoder)
    reader = evaluator.reader
    frame = as_frame(Pillow().read(exam.folder / "inputs/00.png"))
    where = Scene(frame.width, frame.height, reader.picture, settings=reader.settings, frame=frame)
    (answer,) = output_picture(reader.decode(next(evaluator.references())), where)
    return answer


@pytest.fixture(scope="module")
def denoising(tmp_path_factory):
    return Exam(tmp_path_factory.mktemp("denoising"), NOISY, CLEAN)


@pytest.fixture(scope="module")
def unlabelled(tmp_path_factory):
    return Exam(tmp_path_factory.mktemp("unlabelled"), NOISY)


def test_psnr_and_ssim_are_the_usual_ones():
    clean = np.float32(CLEAN[0])
    assert psnr(clean + 5, clean) == pytest.approx(34.15, abs=0.01)
    assert psnr(clean, clean) == pytest.approx(58.92, abs=0.01)
    # By scikit-image's structural_similarity, with Gaussian weights and without the sample covariance.
    assert ssim(np.float32(NOISY[0]), clean) == pytest.approx(0.87458, abs=1e-4)


def test_the_score_of_tiles_is_that_of_the_whole_pictures(denoising):
    whole = [cv2.PSNR(cv2.blur(each, (3, 3)), clean) for each, clean in zip(NOISY, CLEAN, strict=True)]
    measure = denoising.baseline(smoothed)
    assert (measure.headline, measure.doubt) == (pytest.approx(np.mean(whole), abs=0.01), None)
    assert measure.scores["psnr_of_resizing"] == pytest.approx(np.mean(list(map(cv2.PSNR, NOISY, CLEAN))), abs=0.01)


def test_the_gate_is_on_the_loss_in_decibels(denoising):
    slight = denoising.score(smoothed, jittered(smoothed, 0.6))
    assert (slight.metric, slight.unit, slight.max_drop, slight.failures) == ("psnr", "dB", 0.3, [])
    assert slight.drop_interval[0] < slight.drop < 0.15 < 0.5 < slight.drop_interval[1]
    assert slight.interval.endswith(" dB") and not slight.decisive and "ssim" in slight.details

    objection = denoising.score(smoothed, jittered(smoothed, 3)).failures[0]
    assert " dB in float: a drop of 1." in objection and "`max_drop` is 0.3 dB" in objection
    assert denoising.score(smoothed, jittered(smoothed, 3), max_drop=2.5).failures == []


def test_too_few_pairs_leave_the_gate_undecided(tmp_path):
    score = Exam(tmp_path, NOISY[:6], CLEAN[:6]).score(smoothed, jittered(smoothed, 0.3))
    assert score.undecided
    assert "could be up to 1.5" in score.failures[0] and "About 12 different" in score.failures[0]


def test_no_limit_lets_plain_resizing_pass(denoising, unlabelled):
    assert unlabelled.score(smoothed, jittered(smoothed, 1)).failures == []
    resizing = unlabelled.score(upscaler, doubled, max_drop=1)
    assert (resizing.metric, resizing.value < 0.05) == ("agreement", True)
    assert "what the float model changes" in resizing.failures[0]
    assert "the gain over plain resizing" in denoising.score(smoothed, lambda x: x, max_drop=20).failures[0]


def test_a_large_change_excuses_no_visible_error(unlabelled):
    assert unlabelled.score(np.sqrt, jittered(np.sqrt, 2)).failures == []
    assert "agreement is 0." in unlabelled.score(np.sqrt, jittered(np.sqrt, 5)).failures[0]


def test_a_variant_with_nan_fails(denoising):
    score = denoising.score(smoothed, lambda x: np.where(x > 0.99, np.nan, smoothed(x)))
    assert score.accuracy == "lost"
    assert "nan" not in str(score.to_json())


@pytest.mark.parametrize(
    ("model", "decoder"),
    [
        (lambda x: smoothed(x).transpose(0, 2, 3, 1), "image"),
        (lambda x: smoothed(x)[0], "image"),
        (lambda x: 255 * smoothed(x), "image"),
        (lambda x: 2 * smoothed(x) - 1, "image"),
        (lambda x: x - smoothed(x), "noise"),
        (lambda x: smoothed(x) - x, "residual"),
    ],
    ids=["nhwc", "no batch", "0 to 255", "-1 to 1", "noise", "residual"],
)
def test_every_form_of_output_gives_the_same_picture(denoising, model, decoder):
    assert denoising.baseline(model, decoder).headline == pytest.approx(denoising.baseline(smoothed).headline, abs=0.01)
    np.testing.assert_allclose(answer_of(denoising, model, decoder)["image"], cv2.blur(NOISY[0], (3, 3)), atol=1)


@pytest.mark.parametrize("preset", ["torch", "caffe", "tf", "raw"])
def test_the_output_has_the_inputs_range_and_order(tmp_path, preset):
    exam = Exam(tmp_path, NOISY[:4], preset=preset)
    for model, decoder in ((smoothed, "image"), (lambda x: x - smoothed(x), "noise")):
        np.testing.assert_allclose(answer_of(exam, model, decoder)["image"], cv2.blur(NOISY[0], (3, 3)), atol=1)


def test_a_gray_model_keeps_the_pictures_colours_and_is_scored_on_luma(tmp_path):
    exam = Exam(tmp_path, NOISY[:4], LARGE[:4], color="gray")
    image = answer_of(exam, doubled)["image"]
    assert cv2.PSNR(image, cv2.resize(NOISY[0], None, fx=2, fy=2, interpolation=cv2.INTER_CUBIC)) > 45
    assert exam.baseline(upscaler).headline > 33


@pytest.mark.parametrize(
    ("model", "decoder", "words"),
    [
        (lambda x: x + 0.1, "image", "and plain resizing 28."),
        (lambda x: x - smoothed(x), "residual", "and plain resizing 28."),
        (lambda x: smoothed(x)[:, ::-1], "image", 'set `color = "bgr"` in its `decode` table'),
        (lambda x: smoothed(x) - x.mean() + 0.5, "image", "seams would show"),
    ],
)
def test_a_float_model_that_is_read_wrongly_gets_no_verdict(denoising, model, decoder, words):
    assert words in denoising.score(model, model, decoder).failures[0]


@pytest.mark.parametrize(
    ("model", "decoder", "words"),
    [
        (lambda x: x, "image", "changes nothing"),
        (lambda x: x - smoothed(x), "image", "unlike its inputs"),
        (smoothed, "residual", "a picture itself"),
        (lambda x: smoothed(x)[:, ::-1], "image", "red and blue"),
    ],
)
def test_nor_does_it_without_targets(unlabelled, model, decoder, words):
    assert words in unlabelled.baseline(model, decoder).doubt


def test_the_decode_table_overrules_what_is_found(unlabelled):
    def model(x):
        return 10 * smoothed(x)[:, ::-1] + 5

    assert unlabelled.baseline(model, range=[5, 15], color="bgr").doubt is None


@pytest.mark.parametrize(
    ("model", "words"),
    [(red, 'Set `decoder = "matte"`'), (lambda x: x[..., 2:-2, 2:-2], "no multiple"), (np.ravel, "none is a picture")],
)
def test_an_output_that_is_no_such_picture_is_refused(unlabelled, model, words):
    with pytest.raises(BuildError, match=words):
        unlabelled.evaluator(model)


@pytest.mark.parametrize(
    ("form", "ending"),
    [
        (lambda each: each.astype(np.uint16) * 257, ".png"),
        (lambda each: np.float32(each / 255).transpose(2, 0, 1), ".npy"),
        (lambda each: np.dstack([each, np.full_like(each[..., 0], 255)]), ".png"),
        (lambda each: np.pad(each, ((0, 1), (0, 1), (0, 0))), ".bmp"),
        (lambda each: each.astype(np.int64), ".npy"),
    ],
    ids=["16 bits", "floats", "alpha", "a pixel more", "wide integers"],
)
def test_every_form_of_target_gives_the_same_score(tmp_path, form, ending):
    usual = Exam(tmp_path / "usual", NOISY[:2], LARGE[:2]).baseline(upscaler).headline
    exam = Exam(tmp_path / "other", NOISY[:2], list(map(form, LARGE[:2])), ending=ending)
    assert exam.baseline(upscaler).headline == pytest.approx(usual, abs=0.001)


def test_the_judged_part_of_a_large_picture_meets_that_of_its_target(tmp_path):
    exam = Exam(tmp_path, CLEAN[:4], LARGE[:4], largest=(41, 35))
    assert exam.baseline(doubled).headline > 45


def test_a_variant_that_spoils_only_a_fixed_cameras_sky_fails(tmp_path):
    frames = [noisy(scene(seed, 32, 200) // 2, seed) for seed in range(16)]
    for each in frames:
        each[:40] += 80
    exam = Exam(tmp_path, frames, largest=(TILE, 56))
    assert exam.score(smoothed, lambda x: smoothed(x).clip(max=0.6)).accuracy == "lost"


def test_a_target_may_be_a_little_off_the_size_of_an_input_that_was_enlarged_before(tmp_path):
    exam = Exam(tmp_path, [NOISY[0][:-2, :-3], NOISY[1]], [CLEAN[0], CLEAN[1][:-1, :-1]])
    assert exam.baseline(smoothed).headline > 35


def test_targets_that_do_not_fit_are_named(tmp_path):
    with pytest.raises(BuildError, match=r"(?s)00\.png is 112 x 80, but the model makes 56 x 40.*of their own size"):
        Exam(tmp_path / "factor", NOISY[:2], LARGE[:2]).baseline(smoothed)
    with pytest.raises(BuildError, match="so it is not the target of 00"):
        Exam(tmp_path / "turned", NOISY[:1], [CLEAN[0].transpose(1, 0, 2)])
    twelve_bits = [each.astype(np.uint16) * 16 for each in CLEAN[:2]]
    assert "set the dataset's `bits`" in Exam(tmp_path / "dark", NOISY[:2], twelve_bits).baseline(smoothed).doubt


@pytest.mark.parametrize("resize", ["stretch", "letterbox"])
@pytest.mark.parametrize("form", [lambda logits: logits, lambda logits: 1 / (1 + np.exp(-logits))])
def test_a_matte_comes_from_logits_or_shares_and_has_the_images_size(tmp_path, resize, form):
    def model(x):
        return form(20 * (red(x) - 0.5))

    mattes = [np.uint8(255 / (1 + np.exp(-20 * (each[..., 0] / 255 - 0.5)))) for each in CLEAN[:4]]
    cut_outs = [np.dstack(pair) for pair in zip(CLEAN, mattes, strict=False)]
    exam = Exam(tmp_path, CLEAN[:4], cut_outs, resize=resize)
    measure = exam.baseline(model, "matte")
    assert (measure.headline > 28, measure.doubt) == (True, None)
    assert np.abs(255 * answer_of(exam, model, "matte")["matte"] - mattes[0]).mean() < 12
    assert "unlike their targets" in exam.baseline(lambda x: model(1 - x), "matte").doubt


def shares(x):
    return 1 / (1 + np.exp(-20 * (red(x) - 0.5)))


@pytest.mark.parametrize(("low", "high"), [(0, 1.2), (-0.2, 1), (-1.05, 1.05), (-3, 257), (0, 255)])
def test_a_matte_that_overshoots_its_range_still_goes_from_black_to_white(tmp_path, low, high):
    exam = Exam(tmp_path, CLEAN[:2], resize="stretch")
    matte = answer_of(exam, lambda x: low + (high - low) * shares(x), "matte")["matte"]
    assert np.abs(matte - answer_of(exam, shares, "matte")["matte"]).max() < 0.21


def test_black_mattes_get_no_verdict(tmp_path):
    exam = Exam(tmp_path, CLEAN[:2], resize="stretch")
    assert "mattes are nearly black" in exam.baseline(lambda x: 0.03 * shares(x), "matte").doubt


@pytest.mark.parametrize(
    ("dtype", "ending", "hole"), [(np.uint16, ".png", 0), (np.float32, ".tiff", np.inf), (np.float32, ".npy", np.nan)]
)
def test_a_depth_may_have_any_scale_and_be_the_inverse_of_a_target_with_holes(tmp_path, dtype, ending, hole):
    def model(x):
        return 700 * red(x)[0] + 40

    distances = [(300_000 / (each[..., 0] + 50.0)).astype(dtype) for each in CLEAN]
    for each in distances:
        each[5:15, 5:15] = hole
    exam = Exam(tmp_path, CLEAN, distances, ending=ending, resize="stretch")
    score = exam.score(model, lambda x: model(x) + 0.1, "depth")
    assert (score.reference > 30, score.failures) == (True, [])
    assert "a drop of" in exam.score(model, lambda x: model(x).round(-2), "depth").failures[0]
    assert "unlike their targets" in exam.baseline(lambda x: x[:, 1], "depth").doubt


def drawn(image, answers):
    canvas = Canvas(image, Pillow())
    canvas.paint(answers)
    return canvas.pixels


def test_the_output_is_what_is_drawn(unlabelled, tmp_path):
    answer = answer_of(unlabelled, upscaler)
    np.testing.assert_array_equal(drawn(NOISY[0], [answer]), answer["image"])
    assert (in_words(answer), as_json(answer)) == ("image of 112 x 80", {"image": {"width": 112, "height": 80}})

    depth = answer_of(Exam(tmp_path, CLEAN[:1], resize="stretch"), lambda x: 0.01 * red(x) - 3, "depth")
    picture = drawn(CLEAN[0], [depth])
    assert (picture.shape, picture.min(), picture.max()) == ((40, 56, 3), 0, 255)


def levels_of(exam, model):
    evaluator = exam.evaluator(model)
    pixels = FedPixels(exam.files[exam.files.PIXELS], exam.contract)
    labels = evaluator.labels
    cases = [
        Case(each, each, evaluator.samples[row], labels and labels.labels[row], pixels(row))
        for row, each in enumerate(evaluator.references())
    ]
    masks = {name.removeprefix("masks/"): path for name, path in exam.files.items()}
    return levels_for(evaluator.reader, cases, lambda reader: MetricInput.of(cases, list, reader, labels, masks))


def test_an_error_that_recovery_calls_just_good_passes_the_gate(denoising, unlabelled):
    for exam in (denoising, unlabelled):
        harmless = levels_of(exam, smoothed).harmless_error
        score = exam.score(smoothed, jittered(smoothed, harmless))
        assert score.failures == []

        evaluator = exam.evaluator(smoothed)
        reader = evaluator.reader
        reader.contract = replace(reader.contract, levels=Levels(harmless_error=harmless))
        floats = list(by_run(evaluator.references()))
        ours = [{"y": jittered(lambda y: y, harmless)(each["y"])} for each in floats]
        assert AddedError(reader, floats)(ours) == pytest.approx(AddedError.good, rel=0.1)
    harmless = levels_of(denoising, smoothed).harmless_error
    assert 0.08 < denoising.score(smoothed, jittered(smoothed, harmless)).drop < 0.2


def test_pale_pictures_do_not_pass_for_those_of_a_narrower_range(tmp_path):
    exam = Exam(tmp_path, [each // 3 + 160 for each in NOISY[:4]], preset="tf")
    assert levels_of(exam, smoothed).range is None
    assert levels_of(exam, lambda x: smoothed(x) / 2 + 0.5).range.black == (0,)


@pytest.mark.parametrize(("preset", "white"), [("unit", 1), ("raw", 255)])
def test_a_picture_that_overshoots_white_is_clipped_and_not_darkened(tmp_path, preset, white):
    exam = Exam(tmp_path, NOISY[:2], preset=preset)
    image = answer_of(exam, lambda x: 1.4 * x / white)["image"]
    np.testing.assert_allclose(image, (1.4 * NOISY[0]).clip(0, 255), atol=1)


def test_a_picture_is_no_generic_output():
    def doubt(model):
        tiles = [each[:TILE, :TILE] for each in NOISY[:4]]
        return doubt_of_pictures((each, {"y": model(np.float32(each).transpose(2, 0, 1)[None])}) for each in tiles)

    assert "image_to_image" in doubt(upscaler).causes[0]
    assert doubt(lambda x: upscaler(x).transpose(0, 2, 3, 1))
    assert doubt(lambda x: upscaler(x)[..., ::-1]) is None
    assert doubt(np.ravel) is None


@pytest.mark.parametrize(("db_tolerance", "status"), [(None, 1), (0.1, 1), (0.2, 0)])
def test_diff_has_a_tolerance_in_decibels(monkeypatch, capsys, db_tolerance, status):
    def release(value):
        manifest = Manifest.read(REPOSITORY / "tests/kit/released/manifest.json")
        validation = Validation(metric="psnr", unit="dB", reference=29.3, value=value, evidence="host")
        return replace(manifest, models=[replace(manifest.models[0], validation=validation)])

    monkeypatch.setattr(command, "intact", lambda manifest: (None, manifest))
    limits = {"tolerance": 0.005, "time_tolerance": 0, "db_tolerance": db_tolerance}
    assert command.diff(release(29.25), release(29.1), ["regression"], as_json=False, **limits) == status
    assert "psnr 29.25 dB (host) -> psnr 29.10 dB (host), -0.15 dB" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("model", "right"),
    [
        (upscaler, ["image"]),
        (smoothed, ["image"]),
        (lambda x: x - smoothed(x), ["noise"]),
        (lambda x: smoothed(x) - x, ["residual"]),
        (lambda x: (x - smoothed(x)) / 3, []),
        (lambda x: np.float32(x > 0.5), []),
    ],
    ids=["enlarges", "denoises", "noise", "residual", "sharpens", "masks"],
)
def test_without_targets_only_the_right_decoder_is_borne_out(tmp_path, model, right):
    exam = Exam(tmp_path, NOISY[:4], color="gray")
    pixels = FedPixels(exam.files[exam.files.PIXELS], exam.contract)

    def run(fed):
        return {"y": model(np.float32(fed / 255).transpose(2, 0, 1)[None])}

    views = Views(
        rows=range(4),
        pixels_of=lambda row: pixels(row)[0],
        outputs_of=lambda row, warp: run(warp.applied(pixels(row)[0], fill=0)),
        whole_of=None,
        run=run,
    )
    verdicts = {name: verdict(exam.evaluator(model, name).reader, views) for name in DECODERS}
    assert [name for name, each in verdicts.items() if not each.doubt] == right
    if right == ["image"]:  # a map's agreement with its mirror image must not outrank it
        assert verdicts["depth"].is_refuted and verdicts["matte"].is_refuted
