#!/usr/bin/python3
"""Reports how much of a quantised model input clips at each end.

The histogram's range leaves out the lowest and the highest int8 code, so `below` and `above` count
the saturated values. The letterbox's border is not counted.
"""

import sys
import warnings

import gi

gi.require_version("Gst", "1.0")
from gi.repository import Gst

# Without gst-python, this deprecated type is the only way to read an array field.
warnings.filterwarnings("ignore", "GObject.ValueArray")


def print_clipping(fields: Gst.Structure) -> None:
    arrays = [fields.get_array(name)[1] for name in ("below", "counts", "above")]
    for index, channel in enumerate("RGB"):
        below, inside, above = (array.get_nth(index) for array in arrays)
        total = below + inside + above
        print(f"{channel}: {below / total:.0%} low, {above / total:.0%} high")


def main() -> None:
    Gst.init(None)
    pipeline = Gst.parse_launch(
        "videotestsrc pattern=gradient num-buffers=1 ! video/x-raw,format=RGB,width=640,height=360"
        " ! preproc width=640 height=640 mean=0.485,0.456,0.406 std=0.229,0.224,0.225"
        " type=int8 scale=0.014 ! histogram bins=1 range=-127,126 post-messages=true ! fakesink"
    )
    pipeline.set_state(Gst.State.PLAYING)
    message_types = Gst.MessageType.ELEMENT | Gst.MessageType.EOS | Gst.MessageType.ERROR
    while True:
        message = pipeline.get_bus().timed_pop_filtered(Gst.CLOCK_TIME_NONE, message_types)
        if message.type != Gst.MessageType.ELEMENT:
            break
        if message.has_name("histogram"):
            print_clipping(message.get_structure())
    pipeline.set_state(Gst.State.NULL)
    if message.type == Gst.MessageType.ERROR:
        sys.exit(message.parse_error()[0].message)


if __name__ == "__main__":
    main()
