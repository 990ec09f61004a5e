"""Runs the examples that need a model, with those that write_models.cc makes."""

import json
import os
import subprocess
import sys
import tempfile
import unittest
from collections.abc import Sequence
from pathlib import Path

import numpy as np

EXAMPLES = Path(__file__).resolve().parents[2] / "examples"
BUILD = Path(os.environ["TESSERA_BUILD"])
DETECTOR = BUILD / "tests/usage/models/detector.onnx"
CLASSIFIER = BUILD / "tests/usage/models/classifier.onnx"


def run(*command: str | Path) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, timeout=120).stdout


def write_clip(name: str | Path, positions: Sequence[int | None]) -> Path:
    """A white square at each x in turn; None is an empty frame."""
    frames = np.zeros((len(positions), 128, 128), "u1")
    for frame, x in zip(frames, positions, strict=True):
        if x is not None:
            frame[56:72, x - 8 : x + 8] = 255
    frames.tofile("frames.raw")
    parse = "rawvideoparse format=gray8 width=128 height=128 framerate=25/1"
    encode = "videoconvert ! video/x-raw,format=I420 ! jpegenc ! avimux ! filesink location=clip.avi"
    run(*f"gst-launch-1.0 -q filesrc location=frames.raw ! {parse} ! {encode}".split())
    return Path("clip.avi").rename(name)


class ResultExamples(unittest.TestCase):
    def setUp(self) -> None:
        directory = tempfile.TemporaryDirectory()
        self.addCleanup(directory.cleanup)
        os.chdir(directory.name)

    def test_count_people(self) -> None:
        rightwards, leftwards = [*range(20, 110, 4)], [*range(108, 18, -4)]
        absence = [None] * 30
        # The last person appears on the left, and so has crossed nothing.
        positions = rightwards + absence + leftwards + absence + rightwards + absence + [20] * 5
        output = run(EXAMPLES / "count_people.py", DETECTOR, write_clip("people.avi", positions))
        self.assertEqual(output, "1 crossed to the left, 2 to the right\n")

    def test_count_people_reports_a_missing_model(self) -> None:
        command = [EXAMPLES / "count_people.py", Path("missing.onnx"), write_clip("people.avi", [20])]
        result = subprocess.run(command, capture_output=True, text=True, timeout=120, check=False)
        self.assertEqual(result.returncode, 1)
        self.assertIn("missing.onnx", result.stderr)

    def test_demo_with_a_model(self) -> None:
        for name in ["model.onnx", "it's a \"model\" ! 1.onnx", "a'b!.onnx"]:
            Path(name).symlink_to(DETECTOR)
            output = run(EXAMPLES / "demo", "--model", name, write_clip("a clip.avi", [30, 40, 50]))
            for stage in ["preproc", "infer", "decode", "overlay"]:
                self.assertRegex(output, rf"{stage} +\d+\.\d+ ms, the median of 3")
            frames = [json.loads(line) for line in Path("demo.jsonl").read_text().splitlines()]
            boxes = [frame["objects"][0]["box"] for frame in frames]
            np.testing.assert_allclose(boxes, [[x - 24, 40, x + 24, 88] for x in (30, 40, 50)], atol=1)
            self.assertGreater(Path("demo.webm").stat().st_size, 1000)

    def test_cascade(self) -> None:
        lines = run(EXAMPLES / "launch/cascade", DETECTOR, CLASSIFIER).splitlines()
        people = [json.loads(line)["objects"][0] for line in lines]
        self.assertEqual([(item["track"], len(item["classes"])) for item in people], [(1, 1)] * 10)

    def test_reading_results(self) -> None:
        for program in [EXAMPLES / "read_results.py", BUILD / "examples/read-results"]:
            self.assertEqual(run(program, DETECTOR).count("person 0.90"), 10)

    def test_vendor_runtime(self) -> None:
        frames = map(json.loads, run(BUILD / "examples/vendor-runtime").splitlines())
        self.assertEqual([frame["classes"][0]["class"] for frame in frames], [1, 1, 1])


if __name__ == "__main__":
    for element in ["ortinfer", "resultoverlay"]:
        if subprocess.run(["gst-inspect-1.0", element], capture_output=True, check=False).returncode:
            print(f"skipped: {element} is not built")
            sys.exit(77)
    unittest.main()
