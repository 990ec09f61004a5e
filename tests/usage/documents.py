"""The launch lines and properties in README.md, docs/ and the elements' comments still work."""

import os
import re
import shlex
import subprocess
import tempfile
import unittest
from collections.abc import Iterator
from pathlib import Path

import gi
import numpy as np

gi.require_version("Gst", "1.0")
from gi.repository import Gst

ROOT = Path(__file__).resolve().parents[2]
PAGES = [*ROOT.glob("README.md"), *sorted(ROOT.glob("docs/*.md"))]
ELEMENT_FILES = sorted(ROOT.glob("gst/*/*.cc"))
PLUGINS = ("tessera", "tesseraonnx", "tesseraoverlay")
CAMERAS = {"v4l2src", "libcamerasrc"}
# These want a screen, an application or another process.
SINKS = {
    "autovideosink",
    "appsink",
    "kmssink",
    "waylandsink",
    "unixfdsink",
    "tensor_filter",
}
# A back end that a line names is missing on most machines; tests/system runs them.
DEVICE_SETTING = re.compile(r"(backend|dma-heap)=")
# The outputs of a 32x32 model for each boxdec format.
HEAD_SHAPES: dict[str, list[tuple[int, ...]]] = {
    "yolov5": [(1, 63, 85)],
    "yolox": [(1, 21, 85)],
    "nanodet": [(1, cells, count) for count in (80, 32) for cells in (16, 4, 1)],
    "yunet": [(1, cells, count) for count in (1, 1, 4, 10) for cells in (16, 4, 1)],
    "end-to-end": [(1, 100, 6)],
    "ssd": [(1, 100, 2), (1, 100, 4)],
    "tflite": [(1, 10, 4), (1, 10), (1, 10), (1,)],
    "detr": [(1, 100, 3), (1, 100, 4)],
    "rt-detr": [(1, 100, 2), (1, 100, 4)],
}


def own_elements() -> dict[str, Gst.Element]:
    features = [
        f
        for name in PLUGINS
        for f in Gst.Registry.get().get_feature_list_by_plugin(name)
    ]
    return {
        f.get_name(): f.create() for f in features if isinstance(f, Gst.ElementFactory)
    }


def code_of(path: Path) -> str:
    """Its code blocks, with each command on one line."""
    text = path.read_text()
    if path.suffix == ".cc":
        return "\n".join(
            re.findall(r"^//   (.*)", re.sub(r"\n//     +", " ", text), re.MULTILINE)
        )
    blocks = re.findall(
        r"^```\w*\n(.*?)^```|^    (.*?)$",
        text.replace("\\\n", " "),
        re.MULTILINE | re.DOTALL,
    )
    return re.sub(
        r"\n\s*! |!\n",
        " ! ",
        "\n".join(fenced + indented for fenced, indented in blocks),
    )


def launch_lines(path: Path) -> Iterator[list[str]]:
    for line in code_of(path).splitlines():
        if match := re.search(
            r"(?:gst-launch-1\.0(?: -\S+)* |^\s*(?=\w+src ))(.* ! .*)", line
        ):
            yield shlex.split(match[1], comments=True)
        elif re.match(r"preproc .*! +boxdec[^!]*$", line):
            yield shlex.split(f"videotestsrc ! {line} ! fakesink")


def runnable(words: list[str]) -> list[str]:
    """The same line, with a short test pattern for a camera and with nothing left waiting."""
    result: list[str] = []
    for stage in "\0".join(words).split("\0!\0"):
        name, *settings = stage.split("\0")
        if name in CAMERAS:
            name, settings = "videotestsrc", []
        if name == "videotestsrc":
            settings.append("num-buffers=2")
        if name in SINKS:
            return [*result[1:], "!", "fakesink"]
        result += [
            "!",
            name,
            *(word for word in settings if not DEVICE_SETTING.match(word)),
        ]
    return result[1:]


def launch(words: list[str]) -> subprocess.CompletedProcess[str]:
    command = ["gst-launch-1.0", "-q", *words]
    return subprocess.run(
        command, capture_output=True, text=True, timeout=120, check=False
    )


def encode_field(number: int, payload: bytes) -> bytes:
    """A protobuf field of under 16 KiB."""
    high, low = divmod(len(payload), 128)
    return bytes([number << 3 | 2, *([low | 128, high] if high else [low])]) + payload


def make_onnx_model(*output_shapes: tuple[int, ...]) -> bytes:
    """A model of 32x32 images, whose outputs are all zeros."""

    def describe(name: bytes, *extents: int) -> bytes:
        shape = b"".join(encode_field(1, bytes([8, extent])) for extent in extents)
        float_tensor = encode_field(1, b"\x08\x01" + encode_field(2, shape))
        return encode_field(1, name) + encode_field(2, float_tensor)

    fields = encode_field(11, describe(b"x", 1, 3, 32, 32))
    for index, shape in enumerate(output_shapes):
        shape_name, name = b"s%d" % index, b"y%d" % index
        node = (
            encode_field(1, shape_name)
            + encode_field(2, name)
            + encode_field(4, b"ConstantOfShape")
        )
        int64_vector = bytes([8, len(shape), 16, 7]) + encode_field(7, bytes(shape))
        graph = {1: node, 5: int64_vector + encode_field(8, shape_name)}
        graph[12] = describe(name, *shape)
        fields += b"".join(encode_field(*item) for item in graph.items())
    # IR version 8 and opset 17.
    return b"\x08\x08" + encode_field(7, fields) + encode_field(8, b"\x10\x11")


def select_output_shapes(words: list[str], model: Path) -> list[tuple[int, ...]]:
    for name, shapes in HEAD_SHAPES.items():
        if f"format={name}" in words:
            return shapes
    if "yolo" in model.name and "-cls" not in model.name:
        return [(1, 84, 21)]
    return [(1, 21, 32, 32) if "segment" in words or "argmax" in words else (1, 100)]


def needs_missing_plugin(words: list[str]) -> bool:
    needed = {"ortinfer" if word.endswith(".onnx") else word for word in words}
    return not needed & {"ortinfer", "resultoverlay"} <= own_elements().keys()


def provide_files(words: list[str]) -> None:
    for word in words:
        path = Path(word.partition("=")[2])
        if word.startswith("config=") and f"labels={path}" in words:
            path.mkdir()
            (path / "config.json").write_text('{"id2label": {"0": "a", "1": "b"}}')
            (path / "preprocessor_config.json").write_text(
                '{"image_processor_type": "RTDetrImageProcessor",'
                ' "size": {"height": 32, "width": 32}}'
            )
        if not path.suffix or path.exists() or "%" in word:
            continue
        if path.name.endswith("_mpk.json"):
            path.parent.mkdir(exist_ok=True)
            path.symlink_to(ROOT / "examples/detector_mpk.json")
        elif path.suffix == ".onnx":
            path.write_bytes(make_onnx_model(*select_output_shapes(words, path)))
        elif path.suffix == ".npy":
            np.save(path, np.zeros((1, 640, 640, 3), "f4"))
        elif path.suffix == ".jpg":
            launch(f"videotestsrc num-buffers=1 ! jpegenc ! filesink {word}".split())
        elif path.suffix == ".avi":
            launch(
                f"videotestsrc num-buffers=2 ! jpegenc ! avimux ! filesink {word}".split()
            )


class Documents(unittest.TestCase):
    def test_launch_lines_run(self) -> None:
        lines = [
            (path, words)
            for path in PAGES + ELEMENT_FILES
            for words in launch_lines(path)
        ]
        self.assertGreater(len(lines), len(own_elements()))
        for path, words in lines:
            with (
                self.subTest(f"{path.name}: {' '.join(words)}"),
                tempfile.TemporaryDirectory() as at,
            ):
                os.chdir(at)
                if needs_missing_plugin(words):
                    continue
                if "appsrc" in words:
                    Gst.parse_launchv(words)
                    continue
                provide_files(words)
                result = launch(runnable(words))
                self.assertEqual((result.returncode, result.stderr), (0, ""))

    def test_each_element_file_opens_with_a_launch_line(self) -> None:
        for name in own_elements():
            lines = (
                line
                for path in ROOT.glob(f"gst/*/{name}.cc")
                for line in launch_lines(path)
            )
            self.assertTrue(any(name in words for words in lines), name)

    def test_settings_in_the_text_exist(self) -> None:
        elements = own_elements()
        for path in PAGES:
            for name, settings in re.findall(
                r"`(\w+) ([^`!]*=[^`!]*)", path.read_text()
            ):
                for setting in (
                    re.findall(r"(?:^| )([\w-]+)=", settings)
                    if name in elements
                    else []
                ):
                    self.assertTrue(
                        elements[name].find_property(setting), f"{path}: {setting}"
                    )

    def test_the_manual_and_the_elements_have_the_same_properties(self) -> None:
        elements = own_elements()
        manual = "".join(page.read_text() for page in PAGES)
        for section in re.split(r"^## ", manual, flags=re.MULTILINE):
            named = [
                elements[word]
                for word in re.findall(r"\w+", section.partition("\n")[0])
                if word in elements
            ]
            for table in re.findall(
                r"^\| property .*\n((?:\|.*\n)+)", section, re.MULTILINE
            ):
                for cell in re.findall(r"^\|([^|]*)", table, re.MULTILINE):
                    for name in re.findall(r"`([\w-]+)`", cell):
                        owners = named or elements.values()
                        self.assertTrue(
                            any(owner.find_property(name) for owner in owners), name
                        )
        for element_name, element in elements.items():
            for spec in element.list_properties():
                if spec.owner_type == element.__gtype__:
                    self.assertTrue(
                        f"`{spec.name}`" in manual, f"{element_name} {spec.name}"
                    )


if __name__ == "__main__":
    Gst.init(None)
    unittest.main()
