#!/usr/bin/python3
"""An element's error reaches the bus in a program that loaded C++ code before GStreamer."""

import ctypes
import sys
import tempfile

ctypes.CDLL("libstdc++.so.6")

try:
    import gi

    gi.require_version("Gst", "1.0")
except (ImportError, ValueError) as error:
    print(f"SKIP: {error}")
    sys.exit(77)
from gi.repository import Gst

Gst.init(None)


def read_error(launch: str) -> str:
    pipeline = Gst.parse_launch(f"videotestsrc num-buffers=1 ! {launch} ! fakesink")
    pipeline.set_state(Gst.State.PLAYING)
    message = pipeline.get_bus().timed_pop_filtered(
        Gst.CLOCK_TIME_NONE, Gst.MessageType.ERROR
    )
    pipeline.set_state(Gst.State.NULL)
    return str(message.parse_error().gerror.message)


assert "-4" in read_error("preproc width=-4")

if Gst.ElementFactory.find("ortinfer"):
    # ONNX Runtime throws and catches an exception of its own for this model, which has no opset.
    with tempfile.NamedTemporaryFile() as model:
        model.write(b"\x08\x08\x3a\x00")
        model.flush()
        assert "opset" in read_error(f"preproc ! ortinfer model={model.name}")
