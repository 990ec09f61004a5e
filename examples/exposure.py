#!/usr/bin/python3
"""Controls exposure, with centre-weighted metering, from the histogram's bus messages.

A videobalance stands in for the sensor's gain. With a camera, set its own control instead, for
example through the extra-controls property of v4l2src.
"""

import sys
import warnings

import gi

gi.require_version("Gst", "1.0")
from gi.repository import Gst

# Without gst-python, this deprecated type is the only way to read an array field.
warnings.filterwarnings("ignore", "GObject.ValueArray")

TARGET_MEAN = 110
HIGHLIGHT = 230
# One for each cell of a 3x3 grid, row by row.
CELL_WEIGHTS = [1, 2, 1, 2, 8, 2, 1, 2, 1]


def read_cells(fields: Gst.Structure, name: str) -> list[float]:
    """A field has a value for each channel of each cell, and YUV has only its luma counted."""
    _, values = fields.get_array(name)
    return [values.get_nth(index) for index in range(values.n_values)]


def compute_weighted_mean(fields: Gst.Structure) -> float:
    means = read_cells(fields, "mean")
    return sum(w * mean for w, mean in zip(CELL_WEIGHTS, means, strict=True)) / sum(CELL_WEIGHTS)


def compute_next_gain(gain: float, fields: Gst.Structure) -> float:
    black = fields.get_value("black")
    to_mean = (TARGET_MEAN - black) / max(compute_weighted_mean(fields) - black, 1)
    # Only the centre is protected from clipping, so that a lamp at the edge does not darken it.
    to_highlight = (HIGHLIGHT - black) / max(read_cells(fields, "p99")[4] - black, 1)
    # Going part of the way keeps the loop steady, though a change takes some frames to show.
    return min(max(gain * min(to_mean, to_highlight) ** 0.3, 0.01), 2)


def main() -> None:
    Gst.init(None)
    pipeline = Gst.parse_launch(
        "videotestsrc pattern=gradient is-live=true num-buffers=45 ! video/x-raw,format=NV12"
        " ! videobalance name=sensor contrast=0.2 ! histogram grid=3x3 post-messages=true"
        " ! fakesink"
    )
    sensor = pipeline.get_by_name("sensor")
    pipeline.set_state(Gst.State.PLAYING)
    message_types = Gst.MessageType.ELEMENT | Gst.MessageType.EOS | Gst.MessageType.ERROR
    while True:
        message = pipeline.get_bus().timed_pop_filtered(Gst.CLOCK_TIME_NONE, message_types)
        if message.type != Gst.MessageType.ELEMENT:
            break
        if message.has_name("histogram"):
            fields = message.get_structure()
            gain = sensor.get_property("contrast")
            print(f"gain {gain:.2f} mean {compute_weighted_mean(fields):.0f}")
            sensor.set_property("contrast", compute_next_gain(gain, fields))
    pipeline.set_state(Gst.State.NULL)
    if message.type == Gst.MessageType.ERROR:
        sys.exit(message.parse_error()[0].message)


if __name__ == "__main__":
    main()
