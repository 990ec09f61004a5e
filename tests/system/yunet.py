#!/usr/bin/python3
"""A real face detector, YuNet, finds a face in what preproc makes of a camera frame.

It runs under the Python that has GStreamer's bindings, and the model under TESSERA_ONNX_PYTHON.
"""

import json
import os
import subprocess
import sys
import unittest
import warnings
from pathlib import Path

import gi
import numpy as np
from PIL import Image

gi.require_version("Gst", "1.0")
from gi.repository import Gst

DATA = Path(os.environ.get("TESSERA_TEST_DATA", "")) / "yunet"
INPUT = "width=640 height=640 channel-order=bgr pixel-max=255"


def through(picture: Image.Image, elements: str) -> Gst.Buffer:
    """What `elements` make of the picture as an NV12 frame."""
    pipeline = Gst.parse_launch(
        f"appsrc name=source caps=video/x-raw,format=RGB,width={picture.width},"
        f"height={picture.height},framerate=0/1 ! videoconvert ! video/x-raw,format=NV12 ! "
        f"{elements} ! appsink name=sink"
    )
    pipeline.set_state(Gst.State.PLAYING)
    pipeline.get_by_name("source").emit("push-buffer", Gst.Buffer.new_wrapped(picture.tobytes()))
    sample = pipeline.get_by_name("sink").emit("try-pull-sample", 60 * Gst.SECOND)
    error = pipeline.get_bus().pop_filtered(Gst.MessageType.ERROR)
    pipeline.set_state(Gst.State.NULL)
    assert sample, error and error.parse_error()
    return sample.get_buffer()


def detect(tensor: Gst.Buffer) -> np.ndarray:
    """The best box, as x, y, width and height."""
    answer = subprocess.run(
        [
            os.environ["TESSERA_ONNX_PYTHON"],
            Path(__file__).with_name("yunet_runtime.py"),
            DATA / "face_detection_yunet_2023mar.onnx",
        ],
        input=tensor.extract_dup(0, tensor.get_size()),
        stdout=subprocess.PIPE,
        check=True,
    )
    score, *box = json.loads(answer.stdout)
    assert score > 0.8, score
    return np.array(box)


class FindsTheFace(unittest.TestCase):
    def setUp(self) -> None:
        self.photo = Image.open(DATA / "astronaut.png").convert("RGB")
        results = json.loads((DATA / "yunet_expected.json").read_text())["results"]
        self.face = np.array(results["astronaut.png"]["box_xywh"])

    def check(self, box: np.ndarray, expected: np.ndarray, pixels: float) -> None:
        print(f"{self.id()}: off by {np.abs(box - expected).max():.2f} pixels")
        np.testing.assert_allclose(box, expected, rtol=0, atol=pixels)

    def unscaled(self) -> Image.Image:
        canvas = Image.new("RGB", (640, 640))
        canvas.paste(self.photo)
        return canvas

    def test_as_float32(self) -> None:
        self.check(detect(through(self.unscaled(), f"preproc {INPUT} layout=NCHW")), self.face, 2)

    def test_through_int8_tiles_and_back(self) -> None:
        elements = f"preproc {INPUT} type=int8 scale=1 zero-point=-128 layout=mla:32x128x3"
        tensor = through(self.unscaled(), f"{elements} ! detessdequant layout=NCHW")
        self.check(detect(tensor), self.face, 2)

    def test_the_meta_maps_a_letterboxed_box_onto_the_face(self) -> None:
        # Three times the size, as much as the letterbox shrinks it; the lower part is cut off.
        left, top = 192, 12
        frame = Image.new("RGB", (1920, 1080))
        frame.paste(self.photo.resize((1536, 1536)), (left, top))
        tensor = through(frame, f"preproc {INPUT} layout=NCHW")

        geometry = tensor.get_custom_meta("TesseraGeometryMeta").get_structure()
        _, values = geometry.get_array("matrix")
        with warnings.catch_warnings(action="ignore"):  # GLib deprecates the array's type.
            matrix = np.reshape([values.get_nth(i) for i in range(6)], (2, 3))
        x, y, width, height = detect(tensor)
        box = np.concatenate([matrix @ (x, y, 1), matrix @ (width, height, 0)])
        # The detector's own box moves a little with its place on the grid.
        self.check(box, self.face * 3 + (left, top, 0, 0), 4 * 3)


if __name__ == "__main__":
    for variable in ("TESSERA_TEST_DATA", "TESSERA_ONNX_PYTHON"):
        if not os.environ.get(variable):
            print(f"SKIP: {variable} is unset")
            sys.exit(77)
    Gst.init(None)
    unittest.main()
