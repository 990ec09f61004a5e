// usage: replay-tracker [--time WARMUP_FRAME_COUNT] < FRAMES
//
// Runs a Tracker with its default Params, for compare_trackers.py. Each input line is a frame: its
// time in seconds, the count of detections (-1 if no detector ran), and `x1 y1 x2 y2 score` for
// each. Prints `frame id x1 y1 x2 y2` for each box that has an id, with frames numbered from 1.
// With
// --time, prints the mean microseconds per frame after the warm-up, in the fastest of several runs.

#include <iostream>
#include <sstream>

#include "tessera/tracking/tracker.h"
#include "timing.h"

using namespace tessera;
using namespace tessera::tracking;

namespace {

struct InputFrame {
  double time = 0;
  bool is_skipped = false;
  std::vector<Detection> detections;
};

std::vector<InputFrame> read_frames() {
  std::vector<InputFrame> frames;
  for (std::string line; std::getline(std::cin, line);) {
    std::istringstream fields(line);
    InputFrame& frame = frames.emplace_back();
    int count = 0;
    fields >> frame.time >> count;
    frame.is_skipped = count < 0;
    frame.detections.resize(std::max(count, 0));
    for (Detection& detection : frame.detections) {
      for (float& coordinate : detection.box) fields >> coordinate;
      fields >> detection.score;
    }
    if (!fields) throw_error("cannot parse frame ", frames.size());
  }
  return frames;
}

void print_tracks(std::span<const InputFrame> frames) {
  Tracker tracker;
  for (size_t number = 1; const InputFrame& frame : frames) {
    const auto print_box = [&](int64_t id, const Detection& detection) {
      std::cout << number << ' ' << id << ' ' << text::join(detection.box, " ") << '\n';
    };
    if (frame.is_skipped) {
      for (const Track& track : tracker.predict(frame.time)) print_box(track.id, track.detection);
    } else {
      const std::span ids = tracker.update(frame.detections, frame.time);
      for (size_t index = 0; index < ids.size(); ++index) {
        if (ids[index] != 0) print_box(ids[index], frame.detections[index]);
      }
    }
    ++number;
  }
}

double measure_frame_time(std::span<const InputFrame> frames, int64_t warmup_count) {
  if (warmup_count < 0 || warmup_count >= std::ssize(frames)) {
    throw_error("WARMUP_FRAME_COUNT is ", warmup_count, ", but there are ", frames.size(),
                " frames");
  }
  Tracker tracker;
  const auto replay_frames = [&](std::span<const InputFrame> range) {
    for (const InputFrame& frame : range) {
      if (frame.is_skipped) {
        tracker.predict(frame.time);
      } else {
        tracker.update(frame.detections, frame.time);
      }
    }
  };
  double min_time = INFINITY;
  for (int run = 0; run < 3; ++run) {
    tracker.reset();
    replay_frames(frames.first(warmup_count));
    min_time = std::min(min_time,
                        bench::measure_time([&] { replay_frames(frames.subspan(warmup_count)); }));
  }
  return min_time / (frames.size() - warmup_count);
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc == 1) {
    print_tracks(read_frames());
  } else if (argc == 3 && std::string_view(argv[1]) == "--time") {
    const int64_t warmup_count = text::parse_integer(argv[2], "WARMUP_FRAME_COUNT");
    std::cout << measure_frame_time(read_frames(), warmup_count) << '\n';
  } else {
    throw_error("usage: replay-tracker [--time WARMUP_FRAME_COUNT] < FRAMES");
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
