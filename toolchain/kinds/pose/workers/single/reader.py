from collections.abc import Callable, Iterable, Sequence
from itertools import islice

import numpy as np

from toolchain.board.answers import SEEN
from toolchain.board.arrays import Array, Tensors
from toolchain.board.decoding import MisfitError, Settings
from toolchain.kinds.pose.board.pose_head import PoseHead
from toolchain.kinds.pose.board.single import activated, one_pose, values_of
from toolchain.kinds.pose.single import FAMILIES, Outputs
from toolchain.kinds.pose.workers.similarity import keypoints_of
from toolchain.kinds.workers.digest import Digest
from toolchain.kinds.workers.reader import OutputReader

TRIAL_SAMPLES = 32  # A decoder is tried on so many.
LOGIT_BACKGROUND = -1.0  # a heatmap is mostly background, which is near 0 unless it is in logits
WIDEST_PEAK = 0.1  # the share of a heatmap that is above half of its peak
MARGIN = 0.05  # of the input, by which a keypoint may lie outside it
MOST_OUTSIDE = 1 / 3
CONFIDENCE_SLACK = 0.1  # a quantized source may round a confidence past 0 or 1


class SinglePoseReader(OutputReader):
    """A reader whose answer has one row, as a detector of poses gives them, or none. The first outputs bind it."""

    _head: PoseHead | None = None

    def verify(self, references: Iterable[Tensors]) -> None:
        """Refuses outputs that are no pose, and names the decoders that do fit."""
        first = list(islice(references, TRIAL_SAMPLES))
        try:
            self._check(first)
        except MisfitError as error:
            fitting = [f'`decoder = "{name}"`' for name in self.reading.decoders if self.reading_as(name).fits(first)]
            cure = f"{' or '.join(fitting)} fits." if fitting else ""
            raise self._refusal(first[0], error.args[0], cure) from None

    def fits(self, references: Sequence[Tensors]) -> bool:
        try:
            self._check(references)
        except MisfitError:
            return False
        return True

    def settings_for(self, references: Iterable[Tensors]) -> Settings:
        return self._bound_settings(next(iter(references)))

    def digest(self, outputs: Tensors) -> Digest:
        return Digest.of(outputs, answer=self.decode(outputs))

    def compared_values(self, references: Iterable[Tensors]) -> Callable[[Tensors], Tensors]:
        """Picks all that the pose does not show: other outputs, and what stands between coordinates, such as depth."""
        first = next(iter(references))
        head = self._head_for(first)
        read = {part.output for part in head.parts.values()}
        between = _unread_among_coordinates(head, first)

        def picked(outputs: Tensors) -> Tensors:
            others = {name: values for name, values in outputs.items() if name not in read}
            return others | {f"{name} without x and y": outputs[name].ravel()[at] for name, at in between.items()}

        return picked

    def _decoded(self, outputs: Tensors) -> Array:
        return one_pose(outputs, *self.size, self._bound_settings(outputs))

    def _bound_settings(self, outputs: Tensors) -> Settings:
        return self.settings._replace(pose_head=self._head_for(outputs).to_json())

    def _head_for(self, outputs: Tensors) -> PoseHead:
        if self._head is None:
            self._head = self._bound(outputs)
        return self._head

    def _bound(self, outputs: Tensors) -> PoseHead:
        assert self.decoder
        width, height = self.size
        shapes = {name: values.shape for name, values in outputs.items()}
        wanted = Outputs(shapes=shapes, width=width, height=height, keypoints=self.settings.keypoints)
        head = FAMILIES[self.decoder].bind(wanted)
        if head is None:
            raise MisfitError(f"they do not have the shapes of one pose for a {width} x {height} input")
        # Exporters differ on whether the last sigmoid is in the model.
        if head.coding == "heatmaps" and head.heatmaps and np.median(outputs[head.heatmaps.output]) < LOGIT_BACKGROUND:
            return head._replace(heatmaps=head.heatmaps._replace(logits=True))
        return head

    def _check(self, references: Sequence[Tensors]) -> None:
        """Raises a MisfitError if the float model's poses make no sense."""
        head = self._head_for(references[0])
        _check_confidences(head, references)
        if head.coding == "heatmaps":
            _check_peaks(head, references)
        if head.coding == "coordinates":
            points = keypoints_of(np.concatenate([self._decoded(each) for each in references])).reshape(-1, 3)
            _check_places(head, points[points[:, 2] >= SEEN, :2] / self.size)


def _unread_among_coordinates(head: PoseHead, outputs: Tensors) -> dict[str, Array]:
    """Finds the places in the output of coordinates that no part reads, if there are any."""
    if head.coding != "coordinates" or head.x is None:
        return {}
    name = head.x.output
    numbered = {name: np.arange(outputs[name].size)}
    read = [values_of(numbered, part, head.keypoints) for part in head.parts.values() if part.output == name]
    # MediaPipe's last landmarks are no part of the pose.
    unread = np.setdiff1d(np.arange(head.keypoints * head.x.keypoint_step), read).astype(int)
    return {name: unread} if len(unread) else {}


def _check_confidences(head: PoseHead, references: Sequence[Tensors]) -> None:
    """Refuses confidences that are no logits, and do not go from 0 to 1."""
    for part, count in ((head.confidence, head.keypoints), (head.presence, 1)):
        if part is None or part.logits:
            continue
        values = np.array([values_of(each, part, count) for each in references])
        if values.min() < -CONFIDENCE_SLACK or values.max() > 1 + CONFIDENCE_SLACK:
            raise MisfitError(f"it finds confidences from {values.min():.3g} to {values.max():.3g}, not from 0 to 1")


def _check_peaks(head: PoseHead, references: Sequence[Tensors]) -> None:
    """Refuses maps such as a segmenter's, which are high over whole regions or do not end near 1."""
    part = head.heatmaps
    assert part
    widths = []
    heights = []
    for outputs in references:
        maps = activated(values_of(outputs, part, head.keypoints), part).reshape(head.keypoints, -1)
        peaks = maps.max(1)
        is_seen = peaks >= SEEN
        share_above_half = (maps > peaks[:, None] / 2).mean(1)
        widths += list(share_above_half[is_seen])
        heights += list(peaks[is_seen])
    if widths and np.median(widths) > WIDEST_PEAK:
        raise MisfitError(f"the maps are high over {np.median(widths):.0%} of the picture, and not at one small peak")
    if heights and np.median(heights) > 2:
        raise MisfitError(f"the maps peak at about {np.median(heights):.3g}, where confidences end at 1")


def _check_places(head: PoseHead, places: Array) -> None:
    """Refuses coordinates that were read in the wrong unit. `places` are x and y from 0 to 1."""
    if not len(places):
        return
    if ((places < -MARGIN) | (places > 1 + MARGIN)).any(1).mean() > MOST_OUTSIDE:
        raise MisfitError("many of the keypoints lie outside the picture")
    if head.confidence:  # the few that are seen may lie anywhere
        return
    if (places.max(0) < MARGIN).all() or (places.min(0) > 0.5 - MARGIN).all():
        raise MisfitError("all the keypoints lie in one corner of the picture")
