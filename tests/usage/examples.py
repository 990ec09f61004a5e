"""Runs each example in an empty folder, and looks at what it made."""

import os
import re
import struct
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

import numpy as np
from PIL import Image

EXAMPLES = Path(__file__).resolve().parents[2] / "examples"
WHITE = ["videotestsrc", "pattern=white", "num-buffers=1"]


def run(*command: str | Path) -> str:
    return subprocess.run(
        command, check=True, stdout=subprocess.PIPE, text=True, timeout=120
    ).stdout


class Examples(unittest.TestCase):
    def setUp(self) -> None:
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        os.chdir(folder.name)

    def test_demo(self) -> None:
        output = run(EXAMPLES / "demo")
        self.assertRegex(output, r"out: other/x-tiled-tensors.*mla:32x128x3")
        self.assertRegex(output, r"3000 frames in .* frames per second")
        page = np.asarray(Image.open("demo.png").convert("RGB"))
        np.testing.assert_array_equal(page[20, 630], [114, 114, 114], "the letterbox")
        np.testing.assert_allclose(page[100, 700], page[60, 370], atol=4, err_msg="the red bar")

    def test_demo_on_a_file_with_an_awkward_name(self) -> None:
        clip = "gst-launch-1.0 -q videotestsrc num-buffers=7 ! jpegenc ! avimux ! filesink location=a"
        run(*clip.split())
        name = Path("a").rename('it\'s a "clip" ! 1.avi')
        self.assertIn("7 frames in", run(EXAMPLES / "demo", name))

    def test_demo_makes_a_rotated_clip_and_photo_upright(self) -> None:
        # The stored frames are black, with a white left half. Upright, that half is on top.
        source = "videotestsrc pattern=white num-buffers=3 ! video/x-raw,width=80,height=120"
        encode = "videobox right=-80 ! jpegenc ! qtmux ! filesink location=clip.mov"
        run(*f"gst-launch-1.0 -q {source} ! {encode}".split())
        # As a phone does, this stores the rotation in the matrix of the track header.
        clip = bytearray(Path("clip.mov").read_bytes())
        struct.pack_into(">5i", clip, clip.rindex(b"tkhd") + 44, 0, 1 << 16, 0, -1 << 16, 0)
        Path("clip.mov").write_bytes(clip)
        photo = Image.new("RGB", (160, 120))
        photo.paste("white", (0, 0, 80, 120))
        exif = Image.Exif()
        exif[0x112] = 6
        photo.save("photo.jpg", exif=exif)
        for name in ["clip.mov", "photo.jpg"]:
            run(EXAMPLES / "demo", name)
            page = np.asarray(Image.open("demo.png").convert("L"))
            for panel_center in [248, 631]:
                levels = page[[40, 240], panel_center - 50]
                np.testing.assert_allclose(levels, [255, 0], atol=20, err_msg=name)

    def test_each_element(self) -> None:
        run(EXAMPLES / "launch/each-element")
        self.assertEqual(np.load("input-2.npy").shape, (1, 224, 224, 3))
        sizes = [Path(f"{name}.bin").stat().st_size for name in ["tiles", "floats", "planes"]]
        self.assertEqual(sizes, [224 * 224 * 3, 3 * 320 * 240 * 12, 3 * 320 * 240 * 3])
        with Image.open("plot-2.png") as plot:
            self.assertEqual(plot.size, (512, 256))

    def test_yolo(self) -> None:
        run(EXAMPLES / "launch/yolo", *WHITE)
        tensor = np.load("yolo-0.npy")
        self.assertEqual(tensor.shape, (1, 3, 640, 640))
        np.testing.assert_allclose(tensor[0, 0, 79:81, 0], [114 / 255, 1], atol=0.005)
        run(EXAMPLES / "launch/yolo-mla", *WHITE)
        self.assertEqual(set(np.fromfile("yolo-mla.bin", "i1")), {-14, 127})

    def test_imagenet(self) -> None:
        run(EXAMPLES / "launch/imagenet", *WHITE)
        white = np.load("imagenet-0.npy")[0, :, 223, 223]
        np.testing.assert_allclose(white, [2.2489, 2.4286, 2.6400], atol=0.01)

    def test_rknn(self) -> None:
        run(EXAMPLES / "launch/rknn", *WHITE)
        rows = np.fromfile("rknn.bin", "u1").reshape(300, 304, 3)
        self.assertEqual((rows[:, :300].min(), rows[:, 300:].max()), (255, 0))

    def test_four_cameras(self) -> None:
        run(EXAMPLES / "launch/four-cameras")
        sizes = [path.stat().st_size for path in Path().glob("camera-*.bin")]
        self.assertEqual(sizes, [3 * 640 * 640 * 3] * 4)

    def test_tensors_cross_tcp(self) -> None:
        command = [str(EXAMPLES / "launch/receive"), "127.0.0.1", "0"]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as receiver:
            try:
                ports = (re.search(r"current-port = (\d+)", line) for line in receiver.stdout or [])
                run(EXAMPLES / "launch/send", "127.0.0.1", next(filter(None, ports))[1], *WHITE)
                self.assertEqual(receiver.wait(60), 0)
            finally:
                receiver.kill()
        np.testing.assert_allclose(np.load("received-0.npy")[0, 112], np.ones((224, 3)), atol=0.005)

    def test_exposure(self) -> None:
        lines = run(sys.executable, EXAMPLES / "exposure.py").splitlines()
        first, last = (int(lines[index].split()[-1]) for index in (0, -1))
        self.assertLess(abs(last - 110), abs(first - 110) / 2)

    def test_clipping(self) -> None:
        lines = run(sys.executable, EXAMPLES / "clipping.py").splitlines()
        # The picture is a ramp from 0 to 1, and the codes saturate 127 steps from the mean.
        statistics = [(0.485, 0.229), (0.456, 0.224), (0.406, 0.225)]
        for line, (mean, std) in zip(lines, statistics, strict=True):
            _, low, _, high, _ = line.replace("%", "").split()
            self.assertAlmostEqual(int(low), 100 * (mean - 127 * 0.014 * std), delta=1)
            self.assertAlmostEqual(int(high), 100 * (1 - mean - 127 * 0.014 * std), delta=1)

    def test_appsink_numpy(self) -> None:
        self.assertEqual(
            run(sys.executable, EXAMPLES / "appsink_numpy.py"),
            "(1, 3, 640, 640): RGB 1.0 0.0 0.0 at 960,540 of the frame\n" * 3,
        )

    def test_kernels_only(self) -> None:
        self.assertEqual(
            run(Path(os.environ["TESSERA_BUILD"]) / "examples/kernels-only"),
            "int8 1x640x640x3 mla:32x128x3: border 114, picture 255\n",
        )


if __name__ == "__main__":
    unittest.main()
