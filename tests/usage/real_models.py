"""Each model of TESSERA_TEST_DATA gives its expected result through the bins, from NV12 frames."""

import json
import os
import re
import sys
import unittest
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import gi
import numpy as np
from PIL import Image

gi.require_version("Gst", "1.0")
from gi.repository import Gst

DATA = Path(os.environ.get("TESSERA_TEST_DATA", ""))
MODELS = DATA / "models"
BGR_BYTES = "preproc::channel-order=bgr preproc::pixel-max=255"
# A frame's scale, how it is stored, and the video-direction that makes it upright.
VARIANTS = [
    (1, None, "identity"),
    (2, Image.Transpose.ROTATE_90, "90r"),
    (1.5, Image.Transpose.FLIP_LEFT_RIGHT, "horiz"),
]


def run_bin(
    launch: str, photo: str, variant: tuple[float, Any, str]
) -> tuple[Any, str, Callable[[float, float], tuple[float, float]]]:
    """Returns the frame's JSON, its result meta as text, and a function from its points to the photo's."""
    scale, transposition, direction = variant
    image = Image.open(DATA / "yunet" / photo).convert("RGB")
    upright = image.resize([round(side * scale / 4) * 4 for side in image.size], Image.BILINEAR)
    stored = upright if transposition is None else upright.transpose(transposition)
    pipeline = Gst.parse_launch(
        f"appsrc name=source format=time caps=video/x-raw,format=RGB,width={stored.width},"
        f"height={stored.height},framerate=1/1 ! videoconvert ! video/x-raw,format=NV12 ! {launch}"
        f" preproc::video-direction={direction} annotate::post-messages=true infer::n-threads=1"
        " ! appsink name=sink"
    )
    pipeline.set_state(Gst.State.PLAYING)
    pipeline.get_by_name("source").emit("push-buffer", Gst.Buffer.new_wrapped(stored.tobytes()))
    types = Gst.MessageType.ELEMENT | Gst.MessageType.ERROR
    message = pipeline.get_bus().timed_pop_filtered(120 * Gst.SECOND, types)
    assert message.type == Gst.MessageType.ELEMENT, message.parse_error()[0].message
    sample = pipeline.get_by_name("sink").emit("pull-sample")
    fields = sample.get_buffer().get_custom_meta("TesseraResultMeta").get_structure().to_string()
    pipeline.set_state(Gst.State.NULL)

    def to_photo(x: float, y: float) -> tuple[float, float]:
        x, y = {"identity": (x, y), "90r": (upright.width - y, x), "horiz": (upright.width - x, y)}[
            direction
        ]
        return x * image.width / upright.width, y * image.height / upright.height

    return json.loads(message.get_structure().get_string("json")), fields, to_photo


class RealModels(unittest.TestCase):
    def check_detector(
        self,
        launch: str,
        photo: str,
        label: str,
        score: float,
        box: Sequence[float] = (),
        keypoint: Sequence[float] = (),
    ) -> None:
        for variant in VARIANTS:
            with self.subTest(photo=photo, variant=variant):
                result, _, to_photo = run_bin(f"detect {launch}", photo, variant)
                best = result["objects"][0]
                self.assertEqual(best["label"], label)
                self.assertAlmostEqual(best["score"], score, delta=0.12)
                corners = np.array([to_photo(*best["box"][:2]), to_photo(*best["box"][2:])])
                if box:
                    np.testing.assert_allclose([*corners.min(0), *corners.max(0)], box, atol=16)
                if keypoint:
                    np.testing.assert_allclose(to_photo(*best["keypoints"][0][:2]), keypoint, atol=8)

    def test_nanodet(self) -> None:
        launch = (
            f"model={MODELS}/nanodet-m-320.onnx labels={MODELS}/coco.names {BGR_BYTES}"
            " preproc::mean=103.53,116.28,123.675 preproc::std=57.375,57.12,58.395"
            " preproc::resize=stretch"
        )
        self.check_detector(launch, "astronaut.png", "person", 0.67, (22, 12, 371, 512))
        self.check_detector(launch, "chelsea.png", "cat", 0.57)
        self.check_detector(launch, "coffee.png", "cup", 0.52)

    def test_ultraface(self) -> None:
        launch = (
            f"model={MODELS}/ultraface-RFB-320.onnx preproc::pixel-max=255 preproc::mean=127"
            " preproc::std=128 preproc::resize=stretch"
        )
        self.check_detector(launch, "astronaut.png", "1", 1, (180, 62, 268, 174))

    def test_yunet(self) -> None:
        launch = f"model={DATA}/yunet/face_detection_yunet_2023mar.onnx {BGR_BYTES}"
        self.check_detector(launch, "astronaut.png", "0", 0.93, (178, 63, 268, 176))

    def test_yolo26(self) -> None:
        launch = f"model={MODELS}/agpl/yolo26_320_qdq_int8_od_coco-person-st.onnx"
        self.check_detector(launch, "astronaut.png", "item", 0.91, (16, 15, 362, 508))

    def test_yolo26_pose(self) -> None:
        launch = f"model={MODELS}/agpl/yolo26_pose_256_qdq_int8.onnx"
        self.check_detector(launch, "astronaut.png", "person", 0.9, keypoint=(217, 115))

    def test_yolov8_raw_face(self) -> None:
        launch = f"model={MODELS}/agpl/yolov8-lite-t-face.onnx"
        self.check_detector(launch, "astronaut.png", "face", 0.82, (181, 58, 270, 177))

    def test_yolov8_masks(self) -> None:
        launch = (
            f"model={MODELS}/agpl/yolov8n_320_quant_pc_ii_seg_coco-st.onnx"
            f" labels={MODELS}/coco.names decode::tensor-scales=0.02040208,0.01966914"
            " decode::tensor-zero-points=24,-114 preproc::resize=stretch"
        )
        self.check_detector(launch, "chelsea.png", "cat", 0.76, (9, 0, 414, 294))
        self.check_detector(launch, "coffee.png", "cup", 0.86)

    def test_mobilenet(self) -> None:
        launch = (
            f"classify model={MODELS}/mobilenet_v1_0.5_160_quant.onnx decode::scale=0.00390625"
            f" labels={MODELS}/imagenet_labels.txt preproc::interpolation=antialias"
        )
        for photo, label, score in [("chelsea.png", "Egyptian cat", 0.8), ("coffee.png", "espresso", 0.93)]:
            for variant in VARIANTS:
                best = run_bin(launch, photo, variant)[0]["classes"][0]
                self.assertEqual(best["label"], label)
                self.assertAlmostEqual(best["score"], score, delta=0.12)

    def test_deeplab(self) -> None:
        launch = (
            f"segment model={MODELS}/deeplabv3_mnv2_dm05_logits_u8.onnx"
            f" labels={MODELS}/pascal_voc_segmentation_labels.txt"
        )
        person = 15
        for variant in VARIANTS:
            fields = run_bin(launch, "astronaut.png", variant)[1]
            classes = np.frombuffer(bytes.fromhex(re.findall("[0-9a-f]{99,}", fields)[0]), "u1")
            self.assertAlmostEqual((classes == person).mean(), 0.43, delta=0.05)


if __name__ == "__main__":
    Gst.init(None)
    if "TESSERA_TEST_DATA" not in os.environ or not Gst.ElementFactory.find("ortinfer"):
        print("skipped: it needs TESSERA_TEST_DATA and ONNX Runtime")
        sys.exit(77)
    unittest.main()
