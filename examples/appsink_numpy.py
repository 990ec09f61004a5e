#!/usr/bin/python3
"""Takes tensors from an appsink as NumPy arrays, and maps a point back to the frame."""

import sys
import warnings

import gi
import numpy as np

gi.require_version("Gst", "1.0")
from gi.repository import Gst

# Without gst-python, this deprecated type is the only way to read an array field.
warnings.filterwarnings("ignore", "GObject.ValueArray")


def to_array(sample: Gst.Sample) -> np.ndarray:
    caps = sample.get_caps()
    fields = caps.get_structure(0)
    # Caps list the innermost axis first.
    shape = [int(extent) for extent in reversed(fields.get_string("dimensions").split(":"))]
    buffer = sample.get_buffer()
    data = buffer.extract_dup(0, buffer.get_size())
    return np.frombuffer(data, fields.get_string("types")).reshape(shape)


def to_frame(sample: Gst.Sample, x: float, y: float) -> np.ndarray:
    meta = sample.get_buffer().get_custom_meta("TesseraGeometryMeta")
    _, values = meta.get_structure().get_array("matrix")
    matrix = np.array([values.get_nth(index) for index in range(6)]).reshape(2, 3)
    return matrix @ [x, y, 1]


def main() -> None:
    Gst.init(None)
    pipeline = Gst.parse_launch(
        "videotestsrc num-buffers=3 pattern=red ! video/x-raw,format=NV12,width=1920,height=1080"
        " ! preproc width=640 height=640 layout=NCHW ! appsink name=sink max-buffers=2"
    )
    sink = pipeline.get_by_name("sink")
    pipeline.set_state(Gst.State.PLAYING)
    while sample := sink.emit("try-pull-sample", 10 * Gst.SECOND):
        tensor = to_array(sample)
        red, green, blue = tensor[0, :, 320, 320]
        x, y = to_frame(sample, 320, 320)
        print(
            f"{tensor.shape}: RGB {red:.1f} {green:.1f} {blue:.1f} at {x:.0f},{y:.0f} of the frame"
        )
    error = pipeline.get_bus().pop_filtered(Gst.MessageType.ERROR)
    pipeline.set_state(Gst.State.NULL)
    if error:
        sys.exit(error.parse_error()[0].message)


if __name__ == "__main__":
    main()
