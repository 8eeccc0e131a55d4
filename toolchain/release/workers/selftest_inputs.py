"""The inputs that a self-test is made from."""

from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

from toolchain.board.arrays import Array, Tensors
from toolchain.data.workers.carrying import Run, carrier_for
from toolchain.data.workers.feed import normalised
from toolchain.data.workers.tensor_file import TensorFile
from toolchain.records.contract import Contract, Input
from toolchain.records.tokens import Tokens

SHIPPED_SAMPLES = 3
ROWS_TO_PICK_FROM = 16
PATCHES = 40
GRAIN = 8  # pixels after which the grain repeats, so that the bundle stays small


class SelfTestInputs(NamedTuple):
    shipped: list[Tensors]
    nudged: list[Tensors]  # the shipped ones, changed by the least amount
    real: list[Tensors]

    def answered(self, contract: Contract, run: Run) -> Iterator[Tensors]:
        """Yields a whole model's outputs for all of them in this order. Each list is one stream, if it has state."""
        for samples in self:
            fed = ({spec.name: normalised(each[spec.name], spec) for spec in contract.inputs} for each in samples)
            yield from carrier_for(contract.inputs).along(run, fed, starts={0})


def self_test_inputs(contract: Contract, samples: Path, inputs: str) -> SelfTestInputs:
    """Chooses or invents the self-test's inputs. `inputs` says whether real samples may be shipped."""
    stored = TensorFile(samples)
    count = min(SHIPPED_SAMPLES, len(stored.streams[0])) if contract.state_outputs else SHIPPED_SAMPLES
    real = list(islice(stored, count))
    like = _liveliest(stored, contract) if stored.recordings else real[0]
    random = np.random.RandomState(0)  # numpy promises that its stream never changes

    def each_input(change: Callable[[Array, Input, np.random.RandomState], Array], sample: Tensors) -> Tensors:
        return {spec.name: change(sample[spec.name], spec, random) for spec in contract.inputs}

    shipped = real if inputs == "real" else [each_input(_invented, like) for _ in range(SHIPPED_SAMPLES)]
    nudged = [each_input(_nudged, each) for each in shipped]
    return SelfTestInputs(shipped=shipped, nudged=nudged, real=real)


def _liveliest(stored: TensorFile, contract: Contract) -> Tensors:
    """Picks a row that varies much, since a recording may begin with silence."""
    fed = [spec.name for spec in contract.inputs if not spec.state]
    return max(stored.few(ROWS_TO_PICK_FROM), key=lambda row: sum(float(np.std(row[name])) for name in fed))


def _invented(like: Array, spec: Input, random: np.random.RandomState) -> Array:
    if spec.picture:
        return _patchwork(like.shape, random)
    if spec.tokens:
        return _made_up_text(like, spec.tokens, random)
    # Rounded, so that they tell nothing of the sample but its order of magnitude.
    centre = float(f"{np.mean(like):.0e}")
    spread = float(f"{np.std(like):.0e}")
    if like.dtype.kind == "f":
        values = random.normal(centre, spread, like.shape)
        return np.asarray(np.abs(values) if like.min() >= 0 else values, like.dtype)
    return np.asarray(random.randint(int(like.min()), int(like.max()) + 1, like.shape), like.dtype)


def _made_up_text(like: Array, tokens: Tokens, random: np.random.RandomState) -> Array:
    """Fills half of the input with tokens at random, and pads the rest. Even one id of a real text may be a name."""
    is_real = np.arange(like.size).reshape(like.shape) < (like.size + 1) // 2
    if tokens.role == "attention_mask":
        return is_real.astype(like.dtype)
    if tokens.role == "type_ids":
        return np.zeros_like(like)
    vocabulary = tokens.vocabulary or 1 << (max(int(like.max()), 1).bit_length() - 1)
    ids = random.randint(vocabulary, size=like.shape)
    return np.where(is_real, ids, tokens.pad_id or 0).astype(like.dtype)


def _patchwork(shape: tuple[int, ...], random: np.random.RandomState) -> Array:
    """Paints striped rectangles with a grain. Plain noise would leave the ranges that photographs calibrated."""
    _, height, width, channels = shape
    pixels = np.full(shape[1:], 128)
    for number in range(PATCHES):
        row = random.randint(height)
        column = random.randint(width)
        down = 1 + random.randint(1 + height * 6 // (number + 6))  # later patches are smaller
        across = 1 + random.randint(1 + width * 6 // (number + 6))
        patch = pixels[max(row - down, 0) : row + down, max(column - across, 0) : column + across]
        direction = random.randint(-2, 3, 2)
        thickness = random.randint(2, 16)
        stripes = np.tensordot(direction, np.indices(patch.shape[:2]), 1) // thickness % 2
        patch[:] = random.randint(0, 256, channels) + stripes[..., None] * random.randint(-120, 121, channels)
    square = random.randint(-6, 7, (GRAIN, GRAIN, channels))
    grain = square[np.ix_(np.arange(height) % GRAIN, np.arange(width) % GRAIN)]
    return np.asarray((pixels + grain).clip(0, 255)[None], np.uint8)


def _nudged(values: Array, spec: Input, random: np.random.RandomState) -> Array:
    """Moves each value by at most one of 255 levels. Integers other than pixels stay as they are."""
    if not spec.picture and values.dtype.kind != "f":
        return values
    level = 1 if spec.picture else np.ptp(values) / 255
    steps = random.randint(-1, 2, values.shape) * level
    return np.asarray(np.clip(values + steps, values.min(), values.max()), values.dtype)
