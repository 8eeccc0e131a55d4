"""The form of outputs that each of Frigate's detectors reads, for each of our decoders."""

from toolchain.errors import BuildError

ULTRALYTICS = ("yolov8", "yolo11")
FORMS = {
    "onnx": {"yolox": "rows", **dict.fromkeys(("yolov5", *ULTRALYTICS), "table")},
    "rknn": {"yolox": "maps", **dict.fromkeys(("yolov5", *ULTRALYTICS), "table")},
    "edgetpu": {"ssd": "detections", **dict.fromkeys(ULTRALYTICS, "distributions")},
    "memryx": dict.fromkeys(ULTRALYTICS, "levels"),
}
MODEL_TYPES = {"rows": "yolox", "maps": "yolox", "detections": "ssd"}  # the others are yolo-generic
STRIDES = (8, 16, 32)
BOX_BINS = 64  # 16 for each side
VERSIONS = "0.17 and 0.18"  # later ones describe their models in another way
JOIN = "frigate/join/"  # starts the names of the nodes that put unlike values into one output


def form_for(target: str, model: str, task: str, decoder: str | None) -> str:
    """Returns the form of outputs that Frigate's detector for a target reads, or refuses a model that it cannot."""
    if decoder == "end2end":
        raise BuildError(
            f"Frigate cannot read the finished boxes of {model}, and would take them for a table of candidates.",
            'Export it without `nms` and with `end2end=False`, or name its checkpoint, and set decoder = "yolov8".',
        )
    if task != "detection" or decoder not in FORMS[target]:
        takes = ", ".join(FORMS[target])
        raise BuildError(
            f"Frigate's {target} detector cannot read {model}: it needs a detector whose `decoder` is one of {takes}.",
            f"Remove {target} from the model's targets, or set frigate = false under [models.{model}.release].",
        )
    return FORMS[target][decoder]


def grids(width: int, height: int) -> list[tuple[int, int]]:
    """Returns the rows and columns of the grid at each stride."""
    return [(height // stride, width // stride) for stride in STRIDES]
