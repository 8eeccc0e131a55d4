"""Run in the torch toolchain: prints how far the input that edgekiln makes is from each image processor's own."""

import json

import numpy as np
import transformers
from PIL import Image

from toolchain.board.preprocess import to_pixels
from toolchain.data.workers.feed import normalised
from toolchain.data.workers.picture_settings import as_picture
from toolchain.records.contract import Input
from toolchain.sources.workers.transformers_image import describe_image_processor

PROCESSORS = {
    "ViT": {},
    "Bit": {"size": {"shortest_edge": 256}},
    "CLIP": {},
    "ConvNext": {"size": {"shortest_edge": 224}},
    "MobileViT": {"size": {"shortest_edge": 288}},
    "EfficientNet": {"rescale_offset": True, "rescale_factor": 1 / 127.5},
    "Levit": {},
    "PoolFormer": {},
    "DeiT": {},
    "Beit": {},
}
coarse = np.random.default_rng(1).integers(0, 256, (6, 9, 3), np.uint8)
photograph = np.asarray(Image.fromarray(coarse).resize((600, 400), Image.BICUBIC))


def error_of(processor):
    described = describe_image_processor(processor, 3)
    if not described.preprocessing.resize:
        return None
    spec = as_picture(Input("image", [1, 3, *described.size], "float32", False), described.preprocessing, "")
    ours = normalised(to_pixels(photograph, spec.picture)[None], spec)
    theirs = processor(photograph, return_tensors="np")["pixel_values"]
    return float(np.abs(ours - theirs).mean() / np.ptp(theirs))


classes = {name: getattr(transformers, f"{name}ImageProcessor") for name in PROCESSORS}
print(json.dumps({name: error_of(classes[name](**settings)) for name, settings in PROCESSORS.items()}))
