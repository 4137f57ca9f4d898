"""Classifies a photo with the ResNet in the file $MODEL."""

import os
from pathlib import Path

import numpy
import onnxruntime
from PIL import Image

IMAGENET_MEAN = numpy.array([0.485, 0.456, 0.406], "float32")
IMAGENET_DEVIATION = numpy.array([0.229, 0.224, 0.225], "float32")

options = onnxruntime.SessionOptions()
options.intra_op_num_threads = 1
model = onnxruntime.InferenceSession(os.environ["MODEL"], options)


def handle(inputs: Path) -> object:
    with Image.open(inputs / "photo.jpg") as photo:
        pixels = numpy.asarray(photo.convert("RGB"), "float32") / 255
    batch = ((pixels - IMAGENET_MEAN) / IMAGENET_DEVIATION).transpose(2, 0, 1)[None]
    (scores,) = model.run(None, {"photo": batch})
    return {"imagenet_class": int(scores.argmax())}
