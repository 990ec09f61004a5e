"""Compares the tracker's quality or speed with the `trackers` package. Run it through `tracking`."""

import argparse
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import motmetrics
import numpy as np
import supervision
import trackers

PEERS = {
    "SORT": trackers.SORTTracker,
    "ByteTrack": trackers.ByteTrackTracker,
    "OC-SORT": trackers.OCSORTTracker,
    "C-BIoU": trackers.CBIoUTracker,
    "BoT-SORT": partial(trackers.BoTSORTTracker, enable_cmc=False),  # There are no images.
}
# In frames a second, by the prefix of a sequence's name.
FRAME_RATES = {"TUD-": 25, "ETH-": 14, "MOT17-05": 14, "MOT17-13": 25, "MOT17-": 30}
WARMUP_FRAME_COUNT = 5


@dataclass(frozen=True)
class Clip:
    frame_rate: float
    # Rows of x1, y1, x2, y2 and score for each frame, or None if no detector ran.
    frames: list[np.ndarray | None]


# Returns rows of frame (from 1), id, x1, y1, x2 and y2.
TrackFunction = Callable[[Clip], np.ndarray]


def run_program(command: list[str], clip: Clip) -> np.ndarray:
    """Returns the numbers that replay-tracker prints."""
    lines = []
    for index, frame in enumerate(clip.frames):
        fields = [-1] if frame is None else [len(frame), *frame.ravel().tolist()]
        lines.append(" ".join(map(str, [index / clip.frame_rate, *fields])))
    return np.array(
        subprocess.check_output(command, input="\n".join(lines), text=True).split(), float
    )


def to_peer_input(clip: Clip) -> list[supervision.Detections]:
    inputs = []
    for frame in clip.frames:
        assert frame is not None, "the peers have no call for a frame without a detector run"
        class_ids = np.zeros(len(frame), int)
        inputs.append(
            supervision.Detections(frame[:, :4], confidence=frame[:, 4], class_id=class_ids)
        )
    return inputs


def track_with_peer(name: str, clip: Clip) -> np.ndarray:
    tracker = PEERS[name](frame_rate=clip.frame_rate)
    rows = []
    for number, detections in enumerate(to_peer_input(clip), 1):
        result = tracker.update(detections)
        for track_id, box in zip(result.tracker_id, result.xyxy, strict=True):
            if track_id >= 0:
                rows.append([number, track_id, *box])
    return np.array(rows).reshape(-1, 6)


def load_sequence(directory: Path) -> tuple[Clip, np.ndarray]:
    """Returns the detections, and the ground truth in the format of a TrackFunction's result."""
    rates = [rate for prefix, rate in FRAME_RATES.items() if directory.name.startswith(prefix)]
    if not rates:
        sys.exit(f"FRAME_RATES has no entry for {directory.name}")
    detections, truth = (
        np.loadtxt(directory / name, delimiter=",") for name in ("det.txt", "gt.txt")
    )
    for table in (detections, truth):
        table[:, 4:6] += table[:, 2:4]
    frame_count = int(truth[:, 0].max())
    truth = truth[truth[:, 6] == 1]
    if directory.name.startswith("MOT17"):
        truth = truth[truth[:, 7] == 1]  # Pedestrians.
    numbers = range(1, frame_count + 1)
    return Clip(rates[0], [detections[detections[:, 0] == n, 2:7] for n in numbers]), truth[:, :6]


def score_tracks(tracks: np.ndarray, truth: np.ndarray, frame_count: int) -> list[float]:
    """Returns IDF1 and MOTA in percent, and the count of ID switches, at an IoU of 0.5."""
    accumulator = motmetrics.MOTAccumulator(auto_id=True)
    for number in range(1, frame_count + 1):
        expected, actual = (table[table[:, 0] == number] for table in (truth, tracks))
        for table in (expected, actual):
            table[:, 4:6] -= table[:, 2:4]
        # motmetrics' iou_matrix() calls a function that NumPy 2 removed.
        iou = motmetrics.distances.boxiou(expected[:, None, 2:], actual[None, :, 2:])
        distances = np.where(iou >= 0.5, 1 - iou, np.nan)
        accumulator.update(expected[:, 1].astype(int), actual[:, 1].astype(int), distances)
    metrics = ["idf1", "mota", "num_switches"]
    scores = motmetrics.metrics.create().compute(accumulator, metrics, return_dataframe=False)
    return [100 * scores["idf1"], 100 * scores["mota"], scores["num_switches"]]


def drop_low_scores(clip: Clip, min_score: float) -> Clip:
    frames = [frame if frame is None else frame[frame[:, 4] >= min_score] for frame in clip.frames]
    return replace(clip, frames=frames)


def skip_frames(clip: Clip, interval: int) -> Clip:
    frames = [None if index % interval else frame for index, frame in enumerate(clip.frames)]
    return replace(clip, frames=frames)


def print_row(cells: Iterable[object]) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def print_header(names: list[str]) -> None:
    print_row(names)
    print("|---" * len(names) + "|")


def compare_quality(program: str) -> None:
    data_directory = os.environ.get("TESSERA_TEST_DATA")
    paths = sorted(Path(data_directory).glob("mot/*/gt.txt")) if data_directory else []
    if not paths:
        sys.exit("TESSERA_TEST_DATA must name a directory with mot/SEQUENCE/{det,gt}.txt")
    sequences = {path.parent.name: load_sequence(path.parent) for path in paths}

    def track_clip(clip: Clip) -> np.ndarray:
        return run_program([program], clip).reshape(-1, 6)

    contenders: dict[str, TrackFunction] = {
        "Tessera": track_clip,
        "Tessera, scores from 0.25": lambda clip: track_clip(drop_low_scores(clip, 0.25)),
        "Tessera, every third frame": lambda clip: track_clip(skip_frames(clip, 3)),
        **{name: partial(track_with_peer, name) for name in PEERS},
    }
    print_header(["tracker", *sequences, "mean IDF1", "mean MOTA", "ID switches"])
    for name, track in contenders.items():
        idf1, mota, switch_counts = np.transpose(
            [
                score_tracks(track(clip), truth, len(clip.frames))
                for clip, truth in sequences.values()
            ]
        )
        percentages = [f"{value:.1f}" for value in (*idf1, idf1.mean(), mota.mean())]
        print_row([name, *percentages, int(switch_counts.sum())])


def generate_scene(object_count: int, frame_count: int, spacing: float) -> Clip:
    """Boxes of about 40x100 pixels at constant velocities, one for each `spacing` squared pixels.

    Edges have a noise of 1 pixel. 5% of the detections are missing, and 10% have a low score.
    """
    random = np.random.default_rng(1)
    origins = random.uniform(0, spacing * object_count**0.5, (object_count, 2))
    velocities = random.uniform(-0.01, 0.01, (object_count, 2)) * spacing
    sizes = random.uniform(0.7, 1.3, (object_count, 1)) * [40, 100]
    frames: list[np.ndarray | None] = []
    for index in range(frame_count):
        corners = origins + index * velocities
        boxes = np.hstack([corners, corners + sizes]) + random.normal(0, 1, (object_count, 4))
        scores = np.where(random.random(object_count) < 0.1, 0.3, 0.9)
        is_detected = random.random(object_count) >= 0.05
        frames.append(random.permutation(np.column_stack([boxes, scores])[is_detected]))
    return Clip(30, frames)


def measure_program(program: str, clip: Clip) -> float:
    return float(run_program([program, "--time", str(WARMUP_FRAME_COUNT)], clip)[0])


def measure_peer(name: str, clip: Clip) -> float:
    """Returns the mean microseconds per frame after the warm-up."""
    tracker = PEERS[name](frame_rate=clip.frame_rate)
    inputs = to_peer_input(clip)
    for detections in inputs[:WARMUP_FRAME_COUNT]:
        tracker.update(detections)
    start = time.perf_counter()
    for detections in inputs[WARMUP_FRAME_COUNT:]:
        tracker.update(detections)
    return (time.perf_counter() - start) * 1e6 / (len(inputs) - WARMUP_FRAME_COUNT)


def compare_speed(program: str) -> None:
    print("Microseconds per frame.\n")
    print_header(["objects", "Tessera", "growth", *PEERS, "speedup over the fastest peer"])
    previous_time = None
    for object_count in (10, 100, 1000):
        clip = generate_scene(object_count, frame_count=60, spacing=150)
        rounds = [
            [measure_program(program, clip), *(measure_peer(name, clip) for name in PEERS)]
            for _ in range(3)
        ]
        own_time, *peer_times = np.min(rounds, axis=0)
        growth = f"{own_time / previous_time:.1f}x" if previous_time else ""
        peer_cells = [f"{value:.0f}" for value in peer_times]
        speedup = f"{min(peer_times) / own_time:.0f}x"
        print_row([object_count, f"{own_time:.1f}", growth, *peer_cells, speedup])
        previous_time = own_time
    print()
    print_header(["objects that all overlap", "Tessera"])
    for object_count in (100, 1000, 4096):
        clip = generate_scene(object_count, frame_count=20, spacing=20 / object_count**0.5)
        print_row([object_count, f"{measure_program(program, clip):.0f}"])


if __name__ == "__main__":
    comparisons = {"quality": compare_quality, "speed": compare_speed}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", help="the path of replay-tracker")
    parser.add_argument("comparison", choices=comparisons)
    arguments = parser.parse_args()
    comparisons[arguments.comparison](arguments.program)
