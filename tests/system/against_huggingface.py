"""preproc's config property against the output of transformers and timm.

tests/run --huggingface runs it. Published configurations are downloaded, without their weights.
"""

import io
import json
import subprocess
import sys
import tempfile
import unittest
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import timm.data
import transformers
from huggingface_hub import snapshot_download
from PIL import Image
from skimage import data

MODELS = [
    "facebook/detr-resnet-50",
    "facebook/dinov2-small",
    "google/vit-base-patch16-224",
    "microsoft/resnet-50",
    "timm/resnet18.a1_in1k",
]
PROCESSORS = [
    "Beit",
    "Bit",
    "CLIP",
    "ConditionalDetr",
    "ConvNext",
    "DeformableDetr",
    "DeiT",
    "Detr",
    "MobileNetV1",
    "MobileNetV2",
    "RTDetr",
    "Segformer",
    "Siglip",
    "ViT",
    "Yolos",
]
# Every processor gets each of these, and must reproduce it or reject it by name.
FIELD_SETS: list[dict[str, Any]] = [
    {},
    {"size": 240},
    {"size": 250, "max_size": 300, "resample": 3},
    {"size": [230, 261], "resample": 2, "do_rescale": False, "do_normalize": False},
    {"size": {"shortest_edge": 240, "longest_edge": 350}, "image_mean": 0.4, "image_std": 0.3},
    {"size": {"shortest_edge": 101}, "do_center_crop": True, "crop_size": 120, "crop_pct": 0.95},
    {"size": {"max_height": 230, "max_width": 300}, "do_pad": True, "pad_size": 300},
    {"do_resize": False, "do_center_crop": True, "crop_size": [101, 130], "rescale_factor": 0.004},
    {"size": 240, "default_to_square": True, "use_square_size": True},
    {"size": 240, "default_to_square": False, "do_center_crop": False},
]
TIMM_FIELD_SETS: list[dict[str, Any]] = [
    {},
    {"crop_pct": 1.0, "interpolation": "bilinear"},
    {"crop_pct": 1.15},
    {"crop_mode": "squash", "crop_pct": 0.9},
    {"crop_mode": "border", "crop_pct": 0.95},
    {"input_size": [3, 128, 256], "mean": [0.5] * 3, "std": [0.5] * 3},
]

Transform = Callable[[Image.Image], Any]


def load_photos() -> list[Image.Image]:
    """In several aspect ratios, including one of 16:9 and one that is extreme."""
    astronaut, cat, coffee = map(Image.fromarray, (data.astronaut(), data.chelsea(), data.coffee()))
    return [
        astronaut,
        cat,
        coffee.transpose(Image.Transpose.ROTATE_90),
        coffee.resize((1280, 720), Image.Resampling.LANCZOS),
        astronaut.crop((150, 0, 283, 509)),
    ]


def run_preproc(config: Path, photo: Image.Image) -> np.ndarray | str:
    """Returns the tensor, or the error."""
    result = subprocess.run(
        f"gst-launch-1.0 -q fdsrc ! rawvideoparse format=rgb width={photo.width} "
        f"height={photo.height} plane-strides=<{3 * photo.width}> ! preproc config={config} "
        "layout=NCHW ! npyenc ! fdsink".split(),
        input=photo.tobytes(),
        capture_output=True,
        check=False,
    )
    return result.stderr.decode() if result.returncode else np.load(io.BytesIO(result.stdout))[0]


def load_transform(directory: Path) -> tuple[Transform, bool]:
    """Returns the library's transform, and whether its filter is bicubic."""
    if not (directory / "preprocessor_config.json").exists():
        fields = json.loads((directory / "config.json").read_text())["pretrained_cfg"]
        settings = timm.data.resolve_data_config(pretrained_cfg=fields)
        return timm.data.create_transform(**settings), settings["interpolation"] == "bicubic"
    processor = transformers.AutoImageProcessor.from_pretrained(directory)
    is_bicubic = processor.resample == Image.Resampling.BICUBIC
    return lambda photo: processor(photo, return_tensors="pt")["pixel_values"][0], is_bicubic


class AgainstHuggingFace(unittest.TestCase):
    photos = load_photos()

    def check_directory(self, directory: Path, photos: list[Image.Image]) -> None:
        transform, is_bicubic = load_transform(directory)
        for photo in photos:
            actual = run_preproc(directory, photo)
            assert isinstance(actual, np.ndarray), actual
            expected = np.asarray(transform(photo))
            self.assertEqual(actual.shape, expected.shape, photo.size)
            black, white = (
                np.asarray(transform(Image.new("RGB", (64, 64), color)))
                for color in ("black", "white")
            )
            level = (white - black).max(axis=(1, 2), keepdims=True) / 255
            errors = np.abs(actual - expected) / level
            self.assertLess(errors.mean(), 0.4, photo.size)
            self.assertLessEqual(np.percentile(errors, 99.9), 2, photo.size)
            # Both libraries clamp the overshoot of bicubic between their two passes.
            self.assertLessEqual(errors.max(), 10 if is_bicubic else 2, photo.size)

    def test_published_models(self) -> None:
        for model in MODELS:
            with self.subTest(model):
                directory = snapshot_download(model, allow_patterns="*config.json", max_workers=1)
                self.check_directory(Path(directory), self.photos)

    def test_every_processor(self) -> None:
        for name in PROCESSORS:
            for index, fields in enumerate(FIELD_SETS):
                with self.subTest(name, **fields), tempfile.TemporaryDirectory() as path:
                    config = {"image_processor_type": f"{name}ImageProcessor", **fields}
                    Path(path, "preprocessor_config.json").write_text(json.dumps(config))
                    error = run_preproc(Path(path), self.photos[0])
                    if fields and isinstance(error, str):
                        self.assertRegex(error, f"json': ({'|'.join(fields)}) is ")
                    else:
                        self.check_directory(Path(path), self.photos[1 : 3 if index else None])

    def test_timm_crop_modes(self) -> None:
        for fields in TIMM_FIELD_SETS:
            with self.subTest(**fields), tempfile.TemporaryDirectory() as path:
                config = {"pretrained_cfg": {"tag": "test", **fields}}
                Path(path, "config.json").write_text(json.dumps(config))
                self.check_directory(Path(path), self.photos)


if __name__ == "__main__":
    print("transformers", transformers.__version__, "timm", timm.__version__, file=sys.stderr)
    unittest.main()
