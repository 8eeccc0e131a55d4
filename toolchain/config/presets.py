"""The usual ways of preparing an image, as values for [models.X.input]."""

from typing import Any

IMAGENET = {"scale": 1 / 255, "mean": (0.485, 0.456, 0.406), "std": (0.229, 0.224, 0.225)}

PRESETS: dict[str, dict[str, Any]] = {
    "raw": {"scale": 1.0, "mean": 0.0, "std": 1.0},
    "unit": {"scale": 1 / 255, "mean": 0.0, "std": 1.0},
    "imagenet": {**IMAGENET, "resize": "crop"},
    "torch": IMAGENET,
    "tf": {"scale": 1.0, "mean": 127.5, "std": 127.5},
    "caffe": {"color": "bgr", "scale": 1.0, "mean": (103.939, 116.779, 123.68), "std": 1.0},
    "yolox": {
        "color": "bgr",
        "resize": "letterbox",
        "anchor": "top-left",
        "scale": 1.0,
        "mean": 0.0,
        "std": 1.0,
    },
    "ultralytics": {"resize": "letterbox", "scale": 1 / 255, "mean": 0.0, "std": 1.0},
}
