"""Inputs find their targets by the names that datasets give them."""

import pytest

from toolchain.data.pairs import Targets, are_pairs, inputs_among

LAYOUTS = [
    ("DIV2K_valid_LR_bicubic/X2/080{}x2.png", "DIV2K_valid_HR/080{}.png"),
    ("000{}x4m.png", "000{}.png"),
    ("box{}x2.png", "box{}.png"),
    ("low/{}.png", "high/{}.png"),
    ("LR/Baby{}.JPG", "HR/baby{}.png"),
    ("img_00{}_SRF_2_LR.png", "img_00{}_SRF_2_HR.png"),
    ("000{}_S6/NOISY_SRGB_010.PNG", "000{}_S6/GT_SRGB_010.PNG"),
    ("GOPR{}/blur/000001.png", "GOPR{}/sharp/000001.png"),
    ("Low/low0069{}.png", "Normal/normal0069{}.png"),
    ("rain-00{}.png", "norain-00{}.png"),
    ("cat{}_input.png", "cat{}_target.png"),
    ("0000{}_colors.png", "0000{}_depth.png"),
]


@pytest.mark.parametrize(("image", "target"), LAYOUTS)
def test_a_pair_is_found_in_two_folders_and_in_one(image, target):
    pairs = {image.format(number): target.format(number) for number in range(1, 5)}
    targets = Targets(pairs.values())
    assert {name: targets.of(name) for name in pairs} == {name: [each] for name, each in pairs.items()}

    together = sorted([*pairs, *pairs.values()])
    assert are_pairs(together)
    assert inputs_among(together) == sorted(pairs)


def test_several_inputs_may_share_a_target():
    targets = Targets(["1400.png", "1401.png"])
    assert [targets.of(name) for name in ("1400_1.png", "1400_2.png", "1402_1.png")] == [["1400.png"]] * 2 + [[]]


def test_the_very_name_beats_a_like_one():
    targets = Targets(["dark_1.png", "clear_1.png", "real.png", "high.png"])
    assert [targets.of(name) for name in ("dark_1.jpg", "real.jpg")] == [["dark_1.png"], ["real.png"]]


def test_names_that_do_not_tell_give_no_pair():
    assert Targets(["a/1.png", "b/1.png"]).of("1.png") == ["a/1.png", "b/1.png"]
    assert Targets(["target.png"]).of("photo1.png") == []
    classes = ["cat/1.jpg", "dog/1.jpg", "cat/2.jpg"]
    assert not are_pairs(classes)
    assert inputs_among(classes) == classes
