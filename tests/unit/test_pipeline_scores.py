"""What a pipeline's gate makes of two pipelines' answers."""

from copy import deepcopy

import numpy as np
import pytest

from toolchain.board.crops import Join
from toolchain.kinds.pose.workers.aligning_loss import relative_moves
from toolchain.pipelines.workers.comparison import PipelineScoring
from toolchain.pipelines.workers.cutting import spread_over_pictures
from toolchain.pipelines.workers.likeness import likeness
from toolchain.pipelines.workers.texts import Line, errors_of, labelled_lines
from toolchain.records.dataset import Sample
from toolchain.validate.requests import Limits
from toolchain.validate.workers.accuracy import AccuracyGate

JOIN = Join(parent="a", crop="box", width=8, height=8, min_score=0.25)


def thing(number, score=0.9, **later):
    return {"class_id": 0, "score": score, "box": [50.0 * number, 0.0, 50.0 * number + 40, 40.0], **later}


def embedded(random, count):
    return [thing(number, b=[{"output": "embedding", "values": 5 + random.normal(size=64)}]) for number in range(count)]


def classed(number):
    return [{"class_id": number, "score": 0.9}, {"class_id": 9, "score": 0.1}]


def verdict(pairs, tasks, texts=None):
    scoring = PipelineScoring(tasks, dict.fromkeys(tasks, JOIN), texts)
    for ours, theirs in pairs:
        scoring.add(ours, theirs)
    comparison = scoring.comparison([str(row) for row in range(len(pairs))], is_float32=False)
    return AccuracyGate(comparison, limits=Limits(), doubt=None, subject="pipeline")


def spoilt(spoil, pictures=40, count=3):
    random = np.random.default_rng(0)
    floats = [embedded(random, count) for _ in range(pictures)]
    return verdict([(spoil(deepcopy(each)), each) for each in floats], {"b": "embedding"})


def test_the_same_answers_in_another_order_agree():
    figures = spoilt(lambda answers: answers[::-1]).score()
    assert (figures.accuracy, figures.value, figures.details["cosine"].value) == ("kept", 1, 1)


def test_what_all_embeddings_share_hides_no_loss():
    def swapped(answers):
        return [thing(number, b=answers[number - 1]["b"]) for number in range(3)]

    figures = spoilt(swapped).score()
    assert figures.details["cosine"].value > 0.95
    assert figures.accuracy == "lost"
    assert figures.value < 0.1


@pytest.mark.parametrize(
    ("spoil", "expected"),
    [
        (lambda answers: answers[1:], 2 / 3),
        (lambda answers: [*answers, thing(7, b=answers[0]["b"])], 3 / 4),
        (lambda answers: [*answers, thing(7, score=0.3, b=answers[0]["b"])], 1),
        (lambda answers: [], 0),
    ],
)
def test_an_object_that_one_side_lacks_is_a_loss_unless_it_is_marginal(spoil, expected):
    assert spoilt(spoil).score().value == pytest.approx(expected, abs=1e-5)


def test_many_crops_of_few_pictures_decide_nothing():
    assert "undecided on 6 validation samples" in spoilt(lambda answers: answers, pictures=6, count=50).objection([])


def test_pictures_without_objects_are_no_evidence():
    found = [thing(0, b=classed(1))]
    figures = verdict([(found, found)] * 6 + [([], [])] * 100, {"b": "classification"}).score()
    assert (figures.samples, figures.undecided) == (6, True)


def test_a_stage_beside_the_last_is_checked_too():
    pair = [thing(0, b=classed(2), c=classed(1))], [thing(0, b=classed(1), c=classed(1))]
    judged = verdict([pair] * 30, {"b": "classification", "c": "classification"})
    assert judged.score().value == 1
    assert "float pipeline in b, answers given again" in judged.objection([])


def test_likeness_goes_by_what_an_answer_has():
    pose = thing(0, keypoints=[[10, 10, 1], [30, 30, 1], [5, 5, 0]])
    moved = thing(0, keypoints=[[14, 10, 1], [30, 30, 1], [35, 5, 0]])
    assert likeness([moved], [pose]) == pytest.approx((np.exp(-0.5) + 1) / 2)
    assert likeness(classed(9), classed(1)) == pytest.approx(1 / 9)
    assert likeness([{"values": np.array([3.0, 3])}], [{"values": np.array([3.0, 4])}]) == pytest.approx(0.8)
    assert likeness([{"values": np.array([np.nan, 4])}], [{"values": np.array([3.0, 4])}]) == 0
    left, top = np.indices((4, 4)) < 2
    assert likeness([thing(0, mask=left)], [thing(0, mask=top)]) == pytest.approx(1 / 3)


def line(text, left, right, top=0, **traits):
    outline = np.array([[left, top], [right, top], [right, top + 10], [left, top + 10]], float)
    return Line(outline=outline, text=text, **traits)


@pytest.mark.parametrize(
    ("given", "wrong", "wanted"),
    [
        ([line("totaldue", 0, 80), line("12", 0, 20, 30)], 0, 10),
        ([line("due", 50, 80), line("total", 0, 45), line("12", 0, 20, 30)], 0, 10),
        ([line("tota1due", 0, 80), line("12", 0, 20, 30)], 1, 10),
        ([line("totaldue", 0, 80)], 2, 10),
        ([line("totaldue", 0, 80), line("12", 0, 20, 30), line("xyz", 0, 20, 90)], 3, 10),
        ([line("totaldue", 0, 80), line("12", 0, 20, 30), line("xyz", 0, 20, 60)], 0, 10),
        ([line("12", 0, 80), line("totaldue", 0, 20, 30)], 16, 10),
    ],
)
def test_characters_count_where_they_stand(given, wrong, wanted):
    page = [line("totaldue", 0, 80), line("12", 0, 20, 30), line("###", 0, 20, 60, is_illegible=True)]
    errors = errors_of(given, page)
    assert (errors.wrong, errors.wanted) == (wrong, wanted)


def test_labels_score_both_pipelines():
    def read(text):
        return [thing(0, b=[{"text": text, "score": 0.9}])]

    label = [[0, 0, 40, 40, 0, False, {"polygons": [[0, 0, 40, 0, 40, 40, 0, 40]], "text": "01234 56789"}]]
    pairs = [(read("01234567"), read("012345678"))] * 30
    figures = verdict(pairs, {"b": "text_recognition"}, [labelled_lines(label)] * 30).score()
    assert (figures.metric, figures.reference, figures.value, figures.accuracy) == ("char_accuracy", 0.9, 0.8, "lost")
    assert labelled_lines([[0, 0, 40, 40, 0, False, None]]) is None


def test_a_crowd_does_not_fill_the_calibration_set():
    pictures = ["crowd"] * 500 + [str(number) for number in range(30)]
    crops = [Sample(name=str(at), file=str(at), sha256=str(at), copy_of=each) for at, each in enumerate(pictures)]
    chosen = spread_over_pictures(crops, most=40)
    assert len(chosen) == 40
    assert {each.group for each in chosen} == set(pictures)


def test_keypoints_move_by_a_share_of_their_object():
    theirs = np.array([[0, 0, 100, 100, 0.9, 0, 20, 20, 1, 60, 20, 1], [200, 0, 220, 20, 0.1, 0, 5, 5, 1, 9, 9, 1]])
    ours = theirs + np.array([0, 0, 0, 0, 0, 0, 3, 4, 0, 0, 1, 0])
    assert relative_moves(ours, theirs) == pytest.approx([0.03])
    assert not len(relative_moves(ours[:0], theirs))
