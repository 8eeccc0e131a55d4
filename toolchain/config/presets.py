"""The usual ways of preparing an image, as values for [models.X.input]."""

from toolchain.records.source import Preprocessing

RAW = Preprocessing(scale=1.0, mean=0.0, std=1.0)
UNIT = Preprocessing(scale=1 / 255, mean=0.0, std=1.0)
STANDARDISED = Preprocessing(scale=1 / 255, mean=(0.485, 0.456, 0.406), std=(0.229, 0.224, 0.225))
CENTRED = Preprocessing(scale=1.0, mean=127.5, std=127.5)
NANODET = Preprocessing(color="bgr", scale=1.0, mean=(103.53, 116.28, 123.675), std=(57.375, 57.12, 58.395))
PRESETS = {
    "raw": RAW,
    "unit": UNIT,
    "imagenet": STANDARDISED | Preprocessing(resize="crop"),
    "torch": STANDARDISED,
    "tf": CENTRED,
    "caffe": Preprocessing(color="bgr", scale=1.0, mean=(103.939, 116.779, 123.68), std=1.0),
    "yolox": RAW | Preprocessing(color="bgr", resize="letterbox", anchor="top-left"),
    "ultralytics": UNIT | Preprocessing(resize="letterbox"),
    "mediapipe": CENTRED | Preprocessing(resize="letterbox", pad=0),  # for faces
    "mediapipe-palm": UNIT | Preprocessing(resize="letterbox", pad=0),
    "mediapipe-landmarks": UNIT | Preprocessing(resize="letterbox", pad=0),  # of hands, faces and bodies
    "movenet": RAW | Preprocessing(resize="letterbox", pad=0),
    "top-down": STANDARDISED | Preprocessing(resize="letterbox", pad=0),  # SimpleBaseline, HRNet and RTMPose
    "scrfd": Preprocessing(scale=1.0, mean=127.5, std=128.0, resize="letterbox", anchor="top-left", pad=0),
    "retinaface": Preprocessing(color="bgr", scale=1.0, mean=(104.0, 117.0, 123.0), std=1.0, resize="letterbox"),
    "ultraface": Preprocessing(scale=1.0, mean=127.0, std=128.0, resize="stretch"),
    "nanodet": NANODET | Preprocessing(resize="letterbox", pad=0),
    "nanodet-plus": NANODET | Preprocessing(resize="stretch"),
    "picodet": STANDARDISED | Preprocessing(resize="stretch"),
    "ppyoloe": UNIT | Preprocessing(resize="stretch"),  # PP-YOLOE+. The first PP-YOLOE is fed as PicoDet is
    "ppocr": STANDARDISED | Preprocessing(color="bgr", resize="letterbox"),
    "ppocr-line": CENTRED | Preprocessing(color="bgr", resize="line", pad=128),
}
SCALES = ("raw", "unit", "tf", "torch", "caffe")  # one preset for each way to normalise
