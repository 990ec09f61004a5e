#!/usr/bin/python3
"""usage: count_people.py MODEL VIDEO

Counts the people who cross the vertical centre line of a video, in each direction.
"""

import json
import sys

import gi

gi.require_version("Gst", "1.0")
from gi.repository import Gst

Gst.init(None)
pipeline = Gst.parse_launch(
    "filesrc name=file ! decodebin ! detect name=detector decode::classes=person ! track"
    " ! resultjson name=json ! appsink name=sink sync=false max-buffers=4"
)
pipeline.get_by_name("detector").set_property("model", sys.argv[1])
pipeline.get_by_name("file").set_property("location", sys.argv[2])
pipeline.set_state(Gst.State.PLAYING)
sink, video_pad = pipeline.get_by_name("sink"), pipeline.get_by_name("json").get_static_pad("sink")
sides: dict[int, str] = {}
counts = {"left": 0, "right": 0}
while not (error := pipeline.get_bus().pop_filtered(Gst.MessageType.ERROR)):
    if sample := sink.emit("try-pull-sample", Gst.SECOND // 10):
        _, width = video_pad.get_current_caps().get_structure(0).get_int("width")
        line = sample.get_buffer().extract_dup(0, sample.get_buffer().get_size())
        for person in (item for item in json.loads(line)["objects"] if "track" in item):
            side = "left" if person["box"][0] + person["box"][2] < width else "right"
            counts[side] += sides.get(person["track"], side) != side
            sides[person["track"]] = side
    elif sink.get_property("eos") and not pipeline.get_bus().have_pending():
        break
pipeline.set_state(Gst.State.NULL)
if error:
    sys.exit(error.parse_error()[0].message)
print(f"{counts['left']} crossed to the left, {counts['right']} to the right")
