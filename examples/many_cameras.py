#!/usr/bin/python3
"""Runs one detector on any number of cameras, and reconnects those that fail.

    many_cameras.py yolo11n.onnx /dev/video0 rtsp://camera.local/stream clip.mp4
    many_cameras.py --json yolo11n.onnx /dev/video0 /dev/video2 >results.jsonl

It shows a grid of annotated videos, or prints a line of JSON for each frame. It ends when every
file has ended. A device or a network stream is reopened after an error, an end or a stall.
"""

import argparse
import itertools
import json
import math
import signal
import sys
import time
from pathlib import Path

import gi

gi.require_version("Gst", "1.0")
from gi.repository import GLib, Gst

CELL_WIDTH, CELL_HEIGHT = 640, 360
# No source's name is ever part of a launch line, so none needs quoting.
CAMERA_LAUNCH = (
    "tee name=t ! queue ! annotate name=a ! track ! {output} "
    "t. ! queue ! preproc name=preproc queue name=results ! a.results"
)
JSON_OUTPUT = "resultjson ! fakesink name=output signal-handoffs=true sync=false async=false"
GRID_OUTPUT = (
    "videoconvert ! resultoverlay ! videoconvert ! videoscale ! capsfilter name=output "
    f"caps=video/x-raw,width={CELL_WIDTH},height={CELL_HEIGHT},pixel-aspect-ratio=1/1"
)


def parse_launch(description: str) -> Gst.Bin:
    return Gst.parse_bin_from_description(description, False)


def expose_pad(owner: Gst.Bin, child: str, name: str) -> Gst.Pad:
    ghost = Gst.GhostPad.new(f"{child}_{name}", owner.get_by_name(child).get_static_pad(name))
    owner.add_pad(ghost)
    return ghost


class Camera:
    """A source and its branch, in a bin that is built anew for each connection."""

    def __init__(self, application: "Application", index: int, location: str) -> None:
        self.application, self.index, self.location = application, index, location
        self.is_device = location.startswith("/dev/")
        self.uri = location if Gst.uri_is_valid(location) else Path(location).resolve().as_uri()
        self.is_file = not self.is_device and self.uri.startswith("file:")
        self.has_ended = False
        self.bin: Gst.Bin | None = None
        self.request_pads: list[Gst.Pad] = []
        self.last_frame_time = 0.0

    def connect(self) -> None:
        application = self.application
        self.bin = parse_launch(
            CAMERA_LAUNCH.format(output=GRID_OUTPUT if application.grid else JSON_OUTPUT)
        )
        application.pipeline.add(self.bin)
        # With a new number, no result of the previous connection can reach this one.
        stream = next(application.stream_numbers)
        tensors = application.request_pad("batch", f"sink_{stream}")
        results = application.request_pad("unbatch", f"src_{stream}")
        self.request_pads = [tensors, results]
        expose_pad(self.bin, "preproc", "src").link(tensors)
        results.link(expose_pad(self.bin, "results", "sink"))
        output = self.bin.get_by_name("output")
        if application.grid:
            cell = application.request_pad("grid", "sink_%u")
            row, column = divmod(self.index, application.column_count)
            cell.set_property("xpos", column * CELL_WIDTH)
            cell.set_property("ypos", row * CELL_HEIGHT)
            self.request_pads.append(cell)
            expose_pad(self.bin, "output", "src").link(cell)
        else:
            output.connect("handoff", self.print_results)
        output.get_static_pad("sink").add_probe(
            Gst.PadProbeType.EVENT_DOWNSTREAM, self.detect_end, self.bin
        )

        frames = self.bin.get_by_name("t").get_static_pad("sink")
        frames.add_probe(Gst.PadProbeType.BUFFER, self.record_frame)
        self.last_frame_time = time.monotonic()
        decoder = Gst.ElementFactory.make("decodebin" if self.is_device else "uridecodebin")
        decoder.connect("pad-added", self.link_video, frames)
        self.bin.add(decoder)
        if self.is_device:
            source = Gst.ElementFactory.make("v4l2src")
            source.set_property("device", self.location)
            self.bin.add(source)
            source.link(decoder)
        else:
            decoder.set_property("uri", self.uri)
        # A source that cannot start must not stop the pipeline's own change of state.
        self.bin.set_property("async-handling", True)
        self.bin.sync_state_with_parent()

    def disconnect(self) -> None:
        """Releasing the pads first unblocks the branch's threads."""
        if self.bin is None:
            return
        for pad in reversed(self.request_pads):
            pad.get_parent_element().release_request_pad(pad)
        self.bin.set_state(Gst.State.NULL)
        self.application.pipeline.remove(self.bin)
        self.bin, self.request_pads = None, []

    def link_video(self, decoder: Gst.Element, pad: Gst.Pad, frames: Gst.Pad) -> None:
        if frames.is_linked() or not pad.query_caps().to_string().startswith("video/"):
            return
        # A recording's timestamps start at 0, whenever it is opened.
        query = Gst.Query.new_latency()
        is_live = self.is_device or (pad.query(query) and query.parse_latency()[0])
        if self.application.grid and not is_live:
            pad.set_offset(decoder.get_current_running_time() if decoder.get_clock() else 0)
        pad.link(frames)

    def record_frame(self, *_: object) -> Gst.PadProbeReturn:
        self.last_frame_time = time.monotonic()
        return Gst.PadProbeReturn.OK

    def print_results(self, _sink: Gst.Element, line: Gst.Buffer, _pad: Gst.Pad) -> None:
        results = json.loads(line.extract_dup(0, line.get_size()))
        sys.stdout.write(json.dumps({"camera": self.index, **results}) + "\n")
        sys.stdout.flush()

    def detect_end(self, _pad: Gst.Pad, info: Gst.PadProbeInfo, owner: Gst.Bin) -> int:
        if info.get_event().type == Gst.EventType.EOS:
            GLib.idle_add(self.handle_end, owner, None)
        return int(Gst.PadProbeReturn.OK)

    def handle_end(self, owner: Gst.Bin, error: str | None) -> None:
        if owner is not self.bin:
            return
        self.disconnect()
        if error or not self.is_file:
            action = "" if self.is_file else "; reconnecting"
            print(f"camera {self.index}: {error or 'the stream ended'}{action}", file=sys.stderr)
        if self.is_file:
            self.has_ended = True
            self.application.handle_file_end(has_failed=error is not None)
        else:
            GLib.timeout_add(int(1000 * self.application.options.retry_interval), self.connect)


class Application:
    def __init__(self, options: argparse.Namespace) -> None:
        self.options, self.grid, self.exit_status = options, not options.json, 0
        self.loop = GLib.MainLoop()
        self.stream_numbers = itertools.count()
        self.column_count = math.ceil(math.sqrt(len(options.sources)))
        launch = "tensorbatch name=batch ! ortinfer name=infer ! boxdec name=decode ! tensorunbatch name=unbatch"
        if self.grid:
            # A live background keeps the grid going while cameras are away.
            row_count = math.ceil(len(options.sources) / self.column_count)
            size = f"width={self.column_count * CELL_WIDTH},height={row_count * CELL_HEIGHT}"
            launch += (
                " videotestsrc is-live=true pattern=black ! video/x-raw,width=16,height=16 !"
                f" compositor name=grid background=black latency={200 * Gst.MSECOND} !"
                f" video/x-raw,{size},framerate=30/1 ! videoconvert ! {options.sink}"
            )
        self.pipeline = Gst.parse_launch(launch)
        self.pipeline.get_by_name("infer").set_property("model", options.model)
        self.pipeline.get_by_name("decode").set_property("labels", options.labels)
        self.cameras = [Camera(self, *entry) for entry in enumerate(options.sources)]

    def request_pad(self, element: str, name: str) -> Gst.Pad:
        return self.pipeline.get_by_name(element).request_pad_simple(name)

    def handle_message(self, _bus: Gst.Bus, message: Gst.Message) -> None:
        if message.type == Gst.MessageType.LATENCY:
            self.pipeline.recalculate_latency()
        if message.type != Gst.MessageType.ERROR:
            return
        error = message.parse_error()[0].message
        for camera in self.cameras:
            if camera.bin and message.src.has_as_ancestor(camera.bin):
                camera.handle_end(camera.bin, error)
        # An error from a bin that has been removed no longer matters.
        if message.src.has_as_ancestor(self.pipeline):
            print(error, file=sys.stderr)
            self.exit_status = 1
            self.loop.quit()

    def handle_file_end(self, has_failed: bool) -> None:
        self.exit_status |= has_failed
        if all(camera.has_ended for camera in self.cameras):
            self.loop.quit()

    def detect_stalls(self) -> bool:
        timeout = self.options.stall_timeout
        for camera in self.cameras:
            if (
                camera.bin
                and not camera.is_file
                and time.monotonic() - camera.last_frame_time > timeout
            ):
                camera.handle_end(camera.bin, f"no frame for {timeout:g} s")
        return True

    def run(self) -> int:
        bus = self.pipeline.get_bus()
        bus.add_signal_watch()
        bus.connect("message", self.handle_message)
        for number in [signal.SIGINT, signal.SIGTERM]:
            GLib.unix_signal_add(GLib.PRIORITY_DEFAULT, number, self.loop.quit)
        GLib.timeout_add(250, self.detect_stalls)
        if self.pipeline.set_state(Gst.State.PLAYING) != Gst.StateChangeReturn.FAILURE:
            # Adding a bin during the change of state can leave the grid's sink in PAUSED.
            self.pipeline.get_state(10 * Gst.SECOND)
            for camera in self.cameras:
                camera.connect()
        self.loop.run()
        self.pipeline.set_state(Gst.State.NULL)
        return self.exit_status


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("model", help="an ONNX detector")
    parser.add_argument("sources", nargs="+", help="V4L2 devices, URIs or files")
    parser.add_argument("--labels", help="class names, if the model has none")
    parser.add_argument("--json", action="store_true", help="print results, and show no video")
    parser.add_argument("--sink", default="autovideosink", help="a launch line for the grid")
    parser.add_argument("--retry-interval", type=float, default=2, metavar="SECONDS")
    parser.add_argument("--stall-timeout", type=float, default=10, metavar="SECONDS")
    options = parser.parse_args()
    Gst.init(None)
    try:
        return Application(options).run()
    except GLib.Error as error:
        print(error.message, file=sys.stderr)
        return 1


if __name__ == "__main__":
    sys.exit(main())
