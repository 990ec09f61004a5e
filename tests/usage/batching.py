"""Several cameras through one model, in a launch line and in examples/many_cameras.py."""

import http.server
import json
import os
import socket
import subprocess
import sys
import tempfile
import threading
import unittest
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from result_examples import DETECTOR, EXAMPLES, run, write_clip

APPLICATION = EXAMPLES / "many_cameras.py"
POSITIONS = [[30, 34, 38], [*range(100, 40, -3)], [64] * 9]


def get_centers(frames: list[Any]) -> list[float]:
    return [(frame["objects"][0]["box"][0] + frame["objects"][0]["box"][2]) / 2 for frame in frames]


def read_frames(text: str) -> list[Any]:
    return [json.loads(line) for line in text.splitlines()]


class ManyCameras(unittest.TestCase):
    def setUp(self) -> None:
        directory = tempfile.TemporaryDirectory()
        self.addCleanup(directory.cleanup)
        os.chdir(directory.name)
        os.environ["no_proxy"] = "127.0.0.1"
        self.clips = [write_clip(f"{index}.avi", row) for index, row in enumerate(POSITIONS)]

    def start(self, *command: str | Path) -> Any:
        process = subprocess.Popen(
            command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
        )
        self.addCleanup(process.communicate)
        self.addCleanup(process.kill)
        return process

    def test_each_camera_gets_its_own_results(self) -> None:
        for suffix, batch_size in [("", 3), ("-batch-1", 1), ("-batch-4", 4)]:
            launch = "tensorbatch name=batch ! ortinfer name=infer model=model.onnx ! boxdec"
            launch += " ! tensorunbatch name=unbatch"
            Path("model.onnx").unlink(missing_ok=True)
            Path("model.onnx").symlink_to(DETECTOR.with_stem(f"detector{suffix}"))
            for n in range(3):
                launch += (
                    f" filesrc location={n}.avi ! avidemux ! jpegdec ! videoscale !"
                    f" video/x-raw,width={128 * (n + 1)},height={128 * (n + 1)} ! tee name=t{n} !"
                    f" queue ! annotate name=a{n} ! track ! resultjson ! filesink location={n}.jsonl"
                    f" t{n}. ! queue ! preproc ! batch.sink_{n} unbatch.src_{n} ! a{n}."
                )
            # gst-launch -v may omit the caps of a short run.
            debug = ["GST_DEBUG=GST_EVENT:4", "GST_DEBUG_FILE=events.log"]
            run("env", *debug, "gst-launch-1.0", "-q", *launch.split())
            log = Path("events.log").read_text()
            self.assertRegex(log, rf"creating caps event .*64:64:3:{batch_size}\b")
            for n, positions in enumerate(POSITIONS):
                frames = read_frames(Path(f"{n}.jsonl").read_text())
                centers = np.array(get_centers(frames)) / (n + 1)
                np.testing.assert_allclose(centers, positions, atol=1)
                labels = {(item["label"], item["track"]) for f in frames for item in f["objects"]}
                self.assertEqual(labels, {("person", 1)})

    def test_json_from_files_of_which_one_is_missing(self) -> None:
        self.clips[0] = self.clips[0].rename('it\'s a "clip" ! 1.avi')
        process = self.start(APPLICATION, "--json", DETECTOR, *self.clips, "missing.avi")
        output, errors = process.communicate(timeout=120)
        self.assertEqual(process.returncode, 1)
        self.assertRegex(errors, r"^camera 3: .*\n$")
        for index, positions in enumerate(POSITIONS):
            frames = [frame for frame in read_frames(output) if frame["camera"] == index]
            np.testing.assert_allclose(get_centers(frames), positions, atol=1)

    def serve_clip(self, path: Path, faults: Sequence[str] = ()) -> str:
        """Returns a URI on the loopback interface. The first requests meet `faults`."""
        remux = "! avidemux ! matroskamux streamable=true ! filesink location=clip.mkv"
        run("gst-launch-1.0", "-q", "filesrc", f"location={path}", *remux.split())
        clip, actions, is_done = Path("clip.mkv").read_bytes(), list(faults), threading.Event()

        class Handler(http.server.BaseHTTPRequestHandler):
            def do_GET(self) -> None:
                action = actions.pop(0) if actions else "send"
                self.send_response(503 if action == "fail" else 200)
                self.send_header("Accept-Ranges", "none")
                self.end_headers()
                if action == "stall":
                    is_done.wait()
                if action == "send":
                    self.wfile.write(clip)

            def log_message(self, *_: object) -> None:
                pass

        server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        for cleanup in [server.server_close, server.shutdown, is_done.set]:
            self.addCleanup(cleanup)
        return f"http://127.0.0.1:{server.server_port}/clip.mkv"

    def test_a_camera_is_reconnected_after_an_error_a_stall_and_an_end(self) -> None:
        uri = self.serve_clip(self.clips[0], ["fail", "stall"])
        options = ["--json", "--retry-interval=0.05", "--stall-timeout=1"]
        process = self.start(APPLICATION, *options, DETECTOR, uri, self.clips[1])
        frames: list[list[Any]] = [[], []]
        while len(frames[0]) < 2 * len(POSITIONS[0]) or len(frames[1]) < len(POSITIONS[1]):
            frame = json.loads(process.stdout.readline())
            frames[frame["camera"]].append(frame)
        process.terminate()
        self.assertIn("no frame for 1 s; reconnecting", process.communicate(timeout=120)[1])
        self.assertEqual(process.returncode, 0)
        np.testing.assert_allclose(get_centers(frames[1]), POSITIONS[1], atol=1)
        for center in get_centers(frames[0]):
            self.assertLess(min(abs(center - x) for x in POSITIONS[0]), 1)

    def test_the_grid_shows_each_camera_in_its_cell(self) -> None:
        uris = [self.serve_clip(write_clip(f"{x}.avi", [x] * 25)) for x in (30, 100)]
        sink = "videoscale ! video/x-raw,format=GRAY8,width=320,height=90 ! fdsink fd=1"
        process = self.start(APPLICATION, "--retry-interval=0.05", "--sink", sink, DETECTOR, *uris)
        # Each square clip is centred in a cell of 160x90. The clips repeat until both have shown.
        squares = [round(160 * cell + 35 + x * 90 / 128) for cell, x in enumerate((30, 100))]
        row = np.zeros(320, "u1")
        while row[squares].min() < 200:
            frame = np.frombuffer(process.stdout.buffer.read(320 * 90), "u1").reshape(90, 320)
            row = np.maximum(row, frame[45])
        self.assertLess(row[[110, 205]].max(), 50)

    def test_json_crosses_a_tcp_connection(self) -> None:
        with socket.create_server(("127.0.0.1", 0)) as server:
            server.settimeout(120)
            launch = "filesrc location=0.avi ! avidemux ! jpegdec ! detect name=detector"
            sink = f"! resultjson ! tcpclientsink host=127.0.0.1 port={server.getsockname()[1]}"
            self.start("gst-launch-1.0", *launch.split(), f"model={DETECTOR}", *sink.split())
            with server.accept()[0] as connection, connection.makefile() as lines:
                np.testing.assert_allclose(
                    get_centers(read_frames(lines.read())), POSITIONS[0], atol=1
                )


if __name__ == "__main__":
    for element in ["ortinfer", "resultoverlay"]:
        if (
            subprocess.run(
                ["gst-inspect-1.0", element], capture_output=True, check=False
            ).returncode
            != 0
        ):
            print(f"skipped: {element} is not built")
            sys.exit(77)
    unittest.main()
