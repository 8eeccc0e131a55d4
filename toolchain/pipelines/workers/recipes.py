"""Settles how a stage's crops are cut: by the recipe that its makers use, and then by the keys of models.toml."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import cast

from toolchain.board.answers import Answer
from toolchain.board.interpreter import SHOWN
from toolchain.errors import BuildError, suggest
from toolchain.pipelines.requests import OWN_VALIDATION, SettleJoin
from toolchain.pipelines.workers.replay import StoredStage
from toolchain.records.contract import Contract, Picture
from toolchain.records.files import read_class_names
from toolchain.records.pipeline import Join

# Where InsightFace's ArcFace models expect the eyes, the nose and the mouth's corners, in an input of 112 x 112.
ARCFACE_SIDE = 112
ARCFACE = ((38.2946, 51.6963), (73.5318, 51.5014), (56.0252, 71.7366), (41.5493, 92.3655), (70.7299, 92.2041))
FACE_DECODERS = ("retinaface", "scrfd", "yunet")  # whose models have those five keypoints
# MediaPipe's detectors are told apart by their number of keypoints.
MEDIAPIPE_RECIPES = {4: "body", 6: "face-mesh", 7: "hand"}
MEDIAPIPE_FACE = 6  # two eyes, the nose, the middle of the mouth, and two ears
POSE_MARGIN = 0.125  # models of one person's pose are usually trained on a box times 1.25
KEYS_OF_SHAPES = {
    "shift": ("box", "rotated"),
    "keep_aspect": ("box", "rotated"),
    "keypoints": ("outline", "rotated", "aligned"),
    "angle": ("rotated",),
    "template": ("aligned",),
}


@dataclass(frozen=True, kw_only=True)
class Pair:
    """All that is known of two stages before they are joined."""

    answer: Answer  # any one of the earlier stage's
    decoder: str | None  # the earlier stage's
    task: str  # these two are the later stage's
    picture: Picture

    @property
    def keypoints(self) -> int:
        return len(self.answer.get("keypoints", ()))


def settle_join(out: Path, request: SettleJoin) -> str:
    parent = request.parent
    contract = Contract.read(request.contract)
    picture = contract.picture
    if picture is None or len(contract.inputs) > 1:
        raise BuildError(
            f"{request.stage} does not take one image, so the pipeline {request.pipeline} cannot give it crops.",
            "If it does, set its `input.preset`, and give it datasets of images or none.",
        )
    parents_contract = Contract.read(request.files[OWN_VALIDATION + Contract.FILE])
    if len(parents_contract.inputs) > 1:
        names = ", ".join(each.name for each in parents_contract.inputs)
        raise BuildError(
            f"{parent.name} has several inputs ({names}), and the pipeline {request.pipeline} gives it only an image.",
            "Remove the pipeline, and join the models in your own program.",
        )
    answer = StoredStage(parent, request.files).any_answer()
    if answer is None or "box" not in answer:
        raise BuildError(
            f"{parent.name} finds no object in any of its validation samples, so {request.stage} has nothing to see.",
            f"Check the pictures, and the `decoder` and `input` of {parent.name}.",
        )
    decoder = parent.reading.decoder or parents_contract.decoder
    pair = Pair(answer=answer, decoder=decoder, task=request.task, picture=picture)
    name, join = Settling(request, pair).settled()
    decoders_least = cast(float, parent.decoding.settings["min_score"])
    join = replace(join, min_score=max(join.min_score, decoders_least))
    join.save(out)
    return f"{name} crops of what {parent.name} finds, from a score of {join.min_score:g}"


def usual_recipe(pair: Pair) -> str:
    """Names the crop that such a pair of models is usually joined by."""
    is_mediapipe = pair.decoder == "mediapipe"
    has_face_keypoints = pair.keypoints == len(ARCFACE) or (is_mediapipe and pair.keypoints == MEDIAPIPE_FACE)
    if pair.task == "embedding" and has_face_keypoints:
        return "arcface"
    if is_mediapipe and pair.keypoints in MEDIAPIPE_RECIPES:
        recipe = MEDIAPIPE_RECIPES[pair.keypoints]
        if recipe != "face-mesh" or pair.task in ("pose", "generic"):  # only a face's box holds all of its object
            return recipe
    if "corners" in pair.answer or (pair.task == "text_recognition" and pair.keypoints == 4):
        return "outline"
    return "box"


def recipe(name: str, pair: Pair, parent: str) -> Join:
    """Returns the join that a value of `crop` stands for."""
    picture = pair.picture
    plain = Join(parent=parent, crop="box", width=picture.width, height=picture.height, min_score=SHOWN)
    like_mediapipe = replace(plain, crop="rotated", keep_aspect=True, border="edge")
    match name:
        case "box" if pair.task == "pose":
            return replace(plain, margin=POSE_MARGIN, keep_aspect=True)
        case "outline":
            is_text = pair.task == "text_recognition"
            keypoints = [0, 1, 2, 3] if pair.keypoints == 4 and "corners" not in pair.answer else None
            return replace(
                plain,
                crop="outline",
                keypoints=keypoints,
                is_text=is_text,
                border="edge" if is_text else "black",
            )
        case "rotated":
            return replace(plain, crop="rotated")
        case "aligned":
            return replace(plain, crop="aligned")
        case "arcface":
            template = _arcface_template(pair)
            return replace(plain, crop="aligned", keypoints=list(range(len(template))), template=template)
        case "hand":  # from the wrist up to the middle finger, and 2.6 times the palm
            return replace(like_mediapipe, keypoints=[0, 2], angle=90.0, shift=(0.0, -0.5), margin=0.8)
        case "face-mesh":  # with level eyes, and 1.5 times the face
            return replace(like_mediapipe, keypoints=[0, 1], margin=0.25)
        case "body":  # 1.25 times the circle about the hips that reaches the second keypoint, which is put on top
            template = [[picture.width / 2, picture.height / 2], [picture.width / 2, 0.0]]
            return replace(plain, crop="aligned", keypoints=[0, 1], template=template, margin=0.125, border="edge")
    return plain


def _arcface_template(pair: Pair) -> list[list[float]]:
    """Scales the template by the input's height and centres it, which also gives the usual one for 96 x 112."""
    points = list(ARCFACE)
    if pair.keypoints == MEDIAPIPE_FACE:
        (left_x, left_y), (right_x, right_y) = ARCFACE[3:]
        points[3:] = [((left_x + right_x) / 2, (left_y + right_y) / 2)]  # it has the mouth's middle, not its corners
    scale = pair.picture.height / ARCFACE_SIDE
    left = (pair.picture.width - pair.picture.height) / 2
    return [[left + x * scale, y * scale] for x, y in points]


class Settling:
    """Lays the user's keys over a recipe, and refuses those that do not fit the two models."""

    def __init__(self, request: SettleJoin, pair: Pair) -> None:
        self._request = request
        self._pair = pair
        self._parent = request.parent.name
        self._table = f"[pipelines.{request.pipeline}.join.{request.stage}]"

    def settled(self) -> tuple[str, Join]:
        """Returns the recipe's name, and the join."""
        chosen = dict(self._request.chosen)
        name = self._recipe_name()
        usual = recipe(name, self._pair, self._parent)
        chosen.pop("crop", None)
        for key in chosen.keys() & KEYS_OF_SHAPES.keys():
            if usual.crop not in KEYS_OF_SHAPES[key]:
                raise BuildError(
                    f"models.toml: `{key}` in {self._table} has no effect on {name} crops.",
                    f"Remove it, or set `crop` to {' or '.join(KEYS_OF_SHAPES[key])}.",
                )
        if "template" in chosen:
            shares = cast("list[list[float]]", chosen["template"])
            chosen["template"] = [[x * usual.width, y * usual.height] for x, y in shares]
        if "classes" in chosen:
            chosen["classes"] = sorted(set(map(self._class_number, cast("list[int | str]", chosen["classes"]))))
        join = Join.from_json(usual.to_json() | chosen)
        self._check_keypoints(name, join)
        return name, join

    def _recipe_name(self) -> str:
        chosen = self._request.chosen
        if "crop" in chosen:
            return str(chosen["crop"])
        if "template" in chosen:
            return "aligned"
        name = usual_recipe(self._pair)
        if name == "box" and self._has_lost_its_keypoints():
            raise BuildError(
                f"{self._request.stage} expects crops that are aligned by keypoints, and {self._parent} gives none "
                "with its task.",
                f'Give {self._parent} `task = "pose"`. For plain boxes, set `crop = "box"` in {self._table}.',
            )
        return name

    def _has_lost_its_keypoints(self) -> bool:
        pair = self._pair
        if pair.keypoints:
            return False
        if pair.decoder == "mediapipe":
            return pair.task in ("embedding", "pose")
        return pair.decoder in FACE_DECODERS and pair.task == "embedding"

    def _class_number(self, wanted: int | str) -> int:
        if isinstance(wanted, int):
            return wanted
        names = read_class_names(self._request.class_names)
        folded = [each.casefold() for each in names]
        if wanted.casefold() in folded:
            return folded.index(wanted.casefold())
        cure = suggest(wanted, names) if names else "Its classes have no names, so give their numbers."
        raise BuildError(f"models.toml: `classes` in {self._table}: {self._parent} has no class {wanted!r}.", cure)

    def _check_keypoints(self, name: str, join: Join) -> None:
        has = self._pair.keypoints
        if join.crop == "box" or (join.crop == "outline" and not join.keypoints):
            return
        if join.crop == "aligned" and len({tuple(each) for each in join.template or ()}) < 2:
            raise BuildError(f"models.toml: aligned crops need a `template` of two points or more in {self._table}.")
        if not has or max(join.keypoints or [0]) >= has:
            raise BuildError(
                f"models.toml: {name} crops in {self._table} need keypoints that {self._parent} lacks: it gives {has}.",
                'Keypoints count from 0, and only a model with `task = "pose"` gives any.',
            )
        needed = {"outline": 4, "rotated": 2, "aligned": len(join.template or ())}[join.crop]
        used = join.keypoints or range(has)
        if len(set(used)) != needed or len(used) != needed:
            raise BuildError(
                f"models.toml: {name} crops in {self._table} need {needed} different keypoints.",
                f"Name them in `keypoints`, from 0 to {has - 1}.",
            )
