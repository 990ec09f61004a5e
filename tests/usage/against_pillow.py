"""preproc's antialias filter and rotation against Pillow, which torchvision uses."""

import io
import unittest

import gi
import numpy as np
from against_numpy import RANDOM, launch
from PIL import Image, ImageOps

gi.require_version("Gst", "1.0")
from gi.repository import Gst

EXIF_ORIENTATION = 0x112


class AgainstPillow(unittest.TestCase):
    def check(self, pixels: np.ndarray, settings: str, expected: Image.Image) -> None:
        height, width, _ = pixels.shape
        output, error = launch(
            f"rawvideoparse format=rgb width={width} height={height} "
            f'plane-strides="<{3 * width}>" ! preproc interpolation=antialias pixel-max=255 '
            f"width={expected.width} height={expected.height} {settings}",
            pixels.tobytes(),
        )
        self.assertEqual(error, "")
        errors = np.frombuffer(output, "f4") - np.asarray(expected).ravel()
        self.assertLessEqual(np.abs(errors).max(), 2, f"{width}x{height} {settings}")

    def test_any_ratio(self) -> None:
        for _ in range(30):
            height, width, *size = RANDOM.integers(1, 300, 4)
            pixels = RANDOM.integers(0, 256, (height, width, 3), "u1")
            resized = Image.fromarray(pixels).resize(size, Image.Resampling.BILINEAR)
            self.check(pixels, "resize=stretch", resized)

    def test_resize_256_then_centre_crop_224(self) -> None:
        for width, height in [(500, 375), (375, 500), (640, 427), (333, 500), (257, 300), (90, 91)]:
            pixels = RANDOM.integers(0, 256, (height, width, 3), "u1")
            # The size and the offset are computed as torchvision computes them.
            size = [int(256 * side / min(width, height)) for side in (width, height)]
            left, top = (round((side - 224) / 2.0) for side in size)
            resized = Image.fromarray(pixels).resize(size, Image.Resampling.BILINEAR)
            cropped = resized.crop((left, top, left + 224, top + 224))
            self.check(pixels, "resize=crop crop-fraction=0.875", cropped)

    def test_every_exif_orientation_of_a_jpeg(self) -> None:
        pixels = RANDOM.integers(0, 256, (2, 3), "u1").repeat(8, 0).repeat(8, 1)
        for orientation in range(1, 9):
            exif = Image.Exif()
            exif[EXIF_ORIENTATION] = orientation
            file = io.BytesIO()
            Image.fromarray(pixels).convert("RGB").save(file, "JPEG", quality=100, exif=exif)
            output, error = launch("jpegparse ! jpegdec ! preproc type=uint8", file.getvalue())
            expected = np.asarray(ImageOps.exif_transpose(Image.open(file)), int)
            self.assertEqual(error, "")
            np.testing.assert_allclose(
                np.frombuffer(output, "u1"), expected.ravel(), atol=2, err_msg=str(orientation)
            )


if __name__ == "__main__":
    Gst.init(None)
    unittest.main()
