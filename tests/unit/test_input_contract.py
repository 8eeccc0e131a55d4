"""How an image input's preprocessing is settled, and when the build asks instead."""

import pytest

from toolchain.config.front_ends.picture import InputSettings
from toolchain.config.presets import PRESETS
from toolchain.data.requests import SettleContract
from toolchain.data.workers.contract import settle_contract
from toolchain.errors import BuildError
from toolchain.records.contract import Contract
from toolchain.records.source import Metadata, Preprocessing, Signature, SourceInput

SHAPE = [1, 3, 4, 8]


@pytest.fixture
def settled(out):
    def settle(
        table=None, *, names=("x",), dtype="float32", noted=None, found=None, kinds=("images",), bits=None, inputs=()
    ):
        inputs = inputs or [SourceInput(name, SHAPE, dtype, False, SHAPE, None) for name in names]
        metadata = Metadata(preprocessing=noted)
        Signature(inputs, [], {}, 0, 0, False, 1, found or Preprocessing(), metadata=metadata).save(out)
        request = SettleContract(
            model="net",
            signature=out / Signature.FILE,
            chosen=InputSettings(**table or {}).preprocessing,
            anchor="center",
            kinds=list(kinds),
            bits=bits,
        )
        settle_contract(out, request)
        return Contract.read(out / Contract.FILE).inputs

    return settle


@pytest.mark.parametrize("kind", ["images", "pixel arrays"])
@pytest.mark.parametrize("table", [{}, {"resize": "letterbox", "color": "bgr"}])
@pytest.mark.parametrize("dtype", ["float32", "int8"])
def test_a_scaling_that_nobody_states_is_asked_for(settled, kind, table, dtype):
    with pytest.raises(BuildError, match=r"(?s)how pixels are scaled.*\[models.net.input\]") as refusal:
        settled(table, kinds=[kind], dtype=dtype)
    assert all(name in str(refusal.value) for name in PRESETS)


def test_an_input_of_bytes_or_with_a_quantization_states_its_own(settled):
    assert settled(dtype="uint8")[0].scale == 1
    assert settled(found=Preprocessing(scale=1 / 128, mean=1.0, std=1.0))[0].mean == (1, 1, 1)


def of_bytes(name, *, channels, step):
    shape = [1, channels, 8, 8]
    pixels = Preprocessing(scale=step, mean=0.0, std=1.0) if step else None
    return SourceInput(name, shape, "float32", False, shape, None, pixels=pixels)


@pytest.mark.parametrize(
    ("channels", "steps", "scales"),
    [
        ((1, 1), (0.5, 0.25), [None, None]),
        ((3, 1), (0.5, 0.25), [0.5, None]),
        ((3, 1), (0.5, None), [0.5, None]),
        ((1, 3), (0.5, 0.25), [None, 0.25]),
        ((3, 3), (0.5, 0.25), [0.5, 0.25]),
    ],
)
def test_each_input_of_a_quantized_source_goes_by_its_own_bytes(settled, channels, steps, scales):
    inputs = [
        of_bytes(name, channels=count, step=step) for name, count, step in zip("ab", channels, steps, strict=True)
    ]
    found = settled(inputs=inputs, found=inputs[0].pixels, kinds=["arrays"])
    assert [each.picture and each.scale for each in found] == scales


def test_floats_are_fed_as_stored(settled):
    assert settled(kinds=["arrays"])[0].picture is None


def test_a_scale_keeps_the_rest_of_what_the_exporter_stated(settled):
    (spec,) = settled({"scale": 1 / 256}, noted=PRESETS["ultralytics"])
    assert (spec.scale, spec.picture.resize) == (1 / 256, "letterbox")


@pytest.mark.parametrize(
    ("table", "noted"),
    [
        ({"scale": 1 / 65535}, None),
        ({"scale": 1 / 1023}, None),
        ({"scale": 1 / 4095, "std": 0.2}, None),
        ({"mean": 32768, "std": 32768}, None),
        ({"scale": 1 / 255}, PRESETS["ppocr-line"]),
    ],
)
def test_a_scaling_for_other_pixels_is_refused(settled, table, noted):
    with pytest.raises(BuildError, match="from black to white"):
        settled(table, noted=noted)


def test_imagenets_mean_without_a_scale_is_refused(settled):
    table = {"mean": [0.485, 0.456, 0.406], "std": [0.229, 0.224, 0.225]}
    with pytest.raises(BuildError, match="no `scale`"):
        settled(table)
    assert settled(table | {"preset": "unit"})[0].scale == 1 / 255
    assert settled({"mean": 127.5, "std": 128})[0].scale == 1


@pytest.mark.parametrize("preset", PRESETS)
def test_every_preset_is_accepted(settled, preset):
    assert settled({"preset": preset}, bits=12)[0].picture.bits == 12


def test_several_images_must_each_have_their_own_data(settled):
    pair = {"table": {"preset": "unit"}, "names": ("left", "right")}
    with pytest.raises(BuildError, match=r"takes several inputs \(left, right\)"):
        settled(**pair, kinds=["images", "pixel arrays"])
    assert all(each.picture for each in settled(**pair, kinds=["pixel arrays"]))
