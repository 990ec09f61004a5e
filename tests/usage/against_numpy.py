"""npyenc, npydec and histogram against NumPy itself."""

import io
import itertools
import tempfile
import unittest
from pathlib import Path

import gi
import numpy as np

gi.require_version("Gst", "1.0")
from gi.repository import Gst

TYPES = ["i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f2", "f4", "f8"]
RANDOM = np.random.default_rng(7)


def launch(elements: str, data: bytes) -> tuple[bytes, str]:
    """What the elements make of a file, and their error if they post one."""
    pipeline = Gst.parse_launch(f"filesrc name=source ! {elements} ! filesink name=sink")
    with tempfile.TemporaryDirectory() as folder:
        for name in ["source", "sink"]:
            pipeline.get_by_name(name).set_property("location", f"{folder}/{name}")
        Path(folder, "source").write_bytes(data)
        pipeline.set_state(Gst.State.PLAYING)
        ends = Gst.MessageType.EOS | Gst.MessageType.ERROR
        end = pipeline.get_bus().timed_pop_filtered(60 * Gst.SECOND, ends)
        pipeline.set_state(Gst.State.NULL)
        error = end.parse_error()[0].message if end.type == Gst.MessageType.ERROR else ""
        return Path(folder, "sink").read_bytes(), error


def saved(array: np.ndarray, version: tuple[int, int] = (1, 0)) -> bytes:
    file = io.BytesIO()
    np.lib.format.write_array(file, array, version)
    return file.getvalue()


def assorted_arrays() -> list[np.ndarray]:
    shapes = [(7,), (1, 5), (3, 1, 4), (70, 33), (2, 1, 3, 2, 1, 2, 3, 2)]
    return [
        RANDOM.uniform(0, 100, shape).astype(kind)
        for kind, shape in itertools.product(TYPES, shapes)
    ]


class AgainstNumPy(unittest.TestCase):
    def output(self, elements: str, data: bytes) -> bytes:
        output, error = launch(elements, data)
        self.assertEqual(error, "")
        return output

    def test_npydec_reads_every_version_and_order(self) -> None:
        arrays = assorted_arrays() + [np.array(2.5), np.array([[True, False], [True, True]])]
        expected = b"".join(array.tobytes() for array in arrays)
        for major, endian, is_fortran in itertools.product([1, 2, 3], "<>", [False, True]):
            stored = [array.astype(endian + array.dtype.char) for array in arrays]
            files = [saved(array.copy("F" if is_fortran else "C"), (major, 0)) for array in stored]
            self.assertEqual(self.output("npydec", b"".join(files)), expected)

    def test_numpy_loads_what_npyenc_writes(self) -> None:
        arrays = assorted_arrays()
        files = io.BytesIO(self.output("npydec ! npyenc", b"".join(map(saved, arrays))))
        for array in arrays:
            loaded = np.load(files)
            self.assertEqual((loaded.shape, loaded.dtype), (array.shape, array.dtype))
            np.testing.assert_array_equal(loaded, array)

    def test_the_typefinder_knows_a_file(self) -> None:
        array = np.arange(6, dtype="f4")
        self.assertEqual(
            self.output("typefind ! application/x-npy ! npydec", saved(array)), array.tobytes()
        )

    def test_decodebin_exposes_the_tensors(self) -> None:
        array = np.arange(6, dtype="f4")
        self.assertEqual(self.output("decodebin", saved(array)), array.tobytes())

    def test_what_is_no_tensor_is_refused(self) -> None:
        for data, cause in [
            (saved(np.array([None, {}])), "object array"),
            (saved(np.zeros(2, "i4,f4")), "structured array"),
            (saved(np.array(["text"])), "'<U4'"),
            (saved(np.zeros(9))[:-1], "71 of the 72 bytes"),
        ]:
            output, error = launch("npydec", data)
            self.assertEqual(output, b"")
            self.assertIn(cause, error)

    def test_histogram_counts_as_numpy_does(self) -> None:
        settings = [
            (256, 0, 256),
            (7, -3.3, 91.7),
            (100, 0.1, 0.7),
            (1000, -20000, 50001),
            (30, 10, 100),
        ]
        for kind, (bins, low, high) in itertools.product(["i1", "u1", "i2", "u2", "f4"], settings):
            edges = np.linspace(low, high, bins + 1).astype("f4")
            values = np.concatenate(
                [
                    edges,
                    np.nextafter(edges, edges - 1),
                    np.nextafter(edges, edges + 1),
                    RANDOM.uniform(2 * low - high, 2 * high - low, 5000),
                ]
            )
            array = (values if kind == "f4" else values.astype("i8")).astype(kind)
            counts = self.output(
                f"npydec ! histogram bins={bins} range={low},{high}", saved(array[:, None])
            )
            expected = np.histogram(array, bins, (float(low), float(high)))[0]
            np.testing.assert_array_equal(np.frombuffer(counts, "i4"), expected, f"{kind} {bins}")


if __name__ == "__main__":
    Gst.init(None)
    unittest.main()
