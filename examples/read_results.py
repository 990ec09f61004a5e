#!/usr/bin/python3
"""usage: read_results.py MODEL

Prints what a detector finds in each frame, from the bus messages of its annotate child.
"""

import json
import sys

import gi

gi.require_version("Gst", "1.0")
from gi.repository import Gst

Gst.init(None)
pipeline = Gst.parse_launch(
    "videotestsrc pattern=ball num-buffers=10"
    " ! detect name=detector annotate::post-messages=true ! fakesink"
)
pipeline.get_by_name("detector").set_property("model", sys.argv[1])
pipeline.set_state(Gst.State.PLAYING)
bus = pipeline.get_bus()
types = Gst.MessageType.ELEMENT | Gst.MessageType.EOS | Gst.MessageType.ERROR
while (message := bus.timed_pop_filtered(Gst.CLOCK_TIME_NONE, types)).type == Gst.MessageType.ELEMENT:
    if message.has_name("results"):
        frame = json.loads(message.get_structure().get_string("json"))
        for item in frame["objects"]:
            print(f"{frame['pts'] / 1e9:.3f} s: {item['label']} {item['score']:.2f} {item['box']}")
pipeline.set_state(Gst.State.NULL)
if message.type == Gst.MessageType.ERROR:
    sys.exit(message.parse_error()[0].message)
