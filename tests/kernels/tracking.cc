#include <cmath>
#include <functional>
#include <limits>
#include <set>

#include "allocation_count.h"
#include "cases.h"
#include "tessera/tracking/assignment.h"
#include "tessera/tracking/frame_clock.h"
#include "tessera/tracking/motion_model.h"
#include "tessera/tracking/overlap_index.h"
#include "tessera/tracking/tracker.h"

namespace tessera::tracking::tests {

using namespace tessera::test;

namespace {

using Detections = std::vector<Detection>;
using Ids = std::vector<int64_t>;
using Graph = std::vector<std::vector<Assignment::Edge>>;

constexpr double frame_duration = 1.0 / 30;
constexpr float infinity = std::numeric_limits<float>::infinity();
constexpr float not_a_number = std::numeric_limits<float>::quiet_NaN();

/// A box of 40x100.
Detection make_detection(double x, double y = 0, float score = 0.9f, int32_t class_id = 0) {
  return {{float(x), float(y), float(x + 40), float(y + 100)}, score, class_id};
}

/// `count` boxes that do not overlap, in rows of 64 from `y`.
Detections make_grid(int count, double y = 0) {
  Detections detections;
  for (int index = 0; index < count; ++index) {
    const int row = index / 64;
    detections.push_back(make_detection(index % 64 * 100, y + row * 200));
  }
  return detections;
}

void expect_ids(Tracker& tracker, const Detections& detections, std::optional<double> time,
                const Ids& expected, std::source_location call = std::source_location::current()) {
  const std::span ids = tracker.update(detections, time);
  EXPECT(std::ranges::equal(ids, expected), "line ", call.line(), ": at time ", time.value_or(NAN),
         " the ids are ", text::join(ids, ","), ", not ", text::join(expected, ","));
}

/// By exhaustive search over the rows from `row`.
double find_max_weight(const Graph& graph, size_t row = 0, uint32_t used_columns = 0) {
  if (row == graph.size()) return 0;
  double max_weight = find_max_weight(graph, row + 1, used_columns);
  for (const auto& [column, weight] : graph[row]) {
    if ((used_columns >> column & 1) != 0) continue;
    max_weight =
        std::max(max_weight, weight + find_max_weight(graph, row + 1, used_columns | 1u << column));
  }
  return max_weight;
}

}  // namespace

TEST(the_assignment_has_the_weight_of_an_exhaustive_search) {
  Assignment assignment;
  for (int seed = 0; seed < get_case_count(2000); ++seed) {
    Random random(seed);
    const int column_count = random.between(0, 7);
    // Few distinct weights cause ties.
    const int weight_count = random.pick({2, 5, 100'000});
    const int sparsity = random.between(1, 3);
    Graph graph(random.between(0, 7));
    assignment.reset(column_count);
    for (auto& edges : graph) {
      for (int column = 0; column < column_count; ++column) {
        if (!random.one_in(sparsity)) continue;
        edges.push_back({column, double(random.between(1, weight_count)) / weight_count});
      }
      assignment.add_row(edges);
    }
    double weight = 0;
    std::set<int32_t> used_columns;
    for (int row = 0; row < std::ssize(graph); ++row) {
      const int32_t column = assignment.get_column(row);
      if (column == Assignment::unmatched) continue;
      const auto edge = std::ranges::find(graph[row], column, &Assignment::Edge::column);
      EXPECT(edge != graph[row].end() && used_columns.insert(column).second, "seed ", seed);
      weight += edge->weight;
    }
    EXPECT(std::abs(weight - find_max_weight(graph)) < 1e-9, "seed ", seed);
  }
}

TEST(the_overlap_index_finds_the_boxes_of_a_linear_search) {
  OverlapIndex index;
  std::vector<int32_t> actual;
  for (int seed = 0; seed < get_case_count(300); ++seed) {
    Random random(seed);
    const int x_range = random.pick({0, 30, 1000});
    const int y_range = random.pick({0, 30, 1000});
    const double scale = random.pick({1.0, 1e-30, 1e30});
    const auto make_box = [&] {
      const double x = random.between(-x_range, x_range) * (random.one_in(500) ? 1e5 : 1);
      const double y = random.between(-y_range, y_range);
      const int max_size = random.one_in(20) ? 2000 : 60;
      return Rectangle{x * scale, y * scale, (x + random.between(1, max_size)) * scale,
                       (y + random.between(1, max_size)) * scale};
    };
    std::vector<Rectangle> boxes(random.pick({0, 1, 5, 200}));
    std::ranges::generate(boxes, make_box);
    index.build(boxes);
    for (int repetition = 0; repetition < 30; ++repetition) {
      const Rectangle query = make_box();
      std::vector<int32_t> expected;
      for (int32_t box_index = 0; const auto& [x1, y1, x2, y2] : boxes) {
        if (x1 < query.x2 && query.x1 < x2 && y1 < query.y2 && query.y1 < y2) {
          expected.push_back(box_index);
        }
        ++box_index;
      }
      index.find_overlaps(query, actual);
      std::ranges::sort(actual);
      EXPECT(actual == expected, "seed ", seed);
    }
  }
}

TEST(the_motion_model_gives_the_same_box_for_one_step_and_for_its_parts) {
  MotionModel whole({0, 0, 40, 100});
  MotionModel divided = whole;
  for (const double x : {10, 35, 42, 80}) {
    whole.predict(0.3);
    for (const double step : {0.05, 0.15, 0.1}) divided.predict(step);
    for (MotionModel* model : {&whole, &divided}) model->correct({x, 0, 40 + 1.2 * x, 100});
    EXPECT(std::abs(whole.get_box().x1 - divided.get_box().x1) < 1e-9, "x ", x);
    EXPECT(std::abs(whole.get_box().x1 - x) < 3, "x ", x);
  }
}

TEST(the_frame_clock_substitutes_the_last_step_for_unusable_timestamps) {
  const std::pair<std::optional<double>, double> timestamps_and_steps[] = {
      {std::nullopt, 1.0 / 30},
      {100, 1.0 / 30},
      {102, 2},
      // Missing or not finite. The estimated steps count towards the next timestamp.
      {std::nullopt, 2},
      {NAN, 2},
      {INFINITY, 2},
      {109, 1},
      // One outlier.
      {0, 2},
      {113, 2},
      // Repeated.
      {114, 1},
      {114, 0},
      {114, 1},
      {114, 1},
      // A lasting jump backwards.
      {10, 1},
      {13, 3},
      {16, 3}};
  FrameClock clock;
  for (int index = 0; const auto& [timestamp, expected] : timestamps_and_steps) {
    const double step = clock.advance(timestamp);
    EXPECT(std::abs(step - expected) < 1e-9, "step ", index, " is ", step);
    ++index;
  }
}

TEST(invalid_tracker_params_are_rejected_by_name) {
  Tracker tracker;
  for (const double value : std::array<double, 3>{-0.1, NAN, INFINITY}) {
    expect_error("threshold", [&] { validate_settings({.threshold = value}); });
    expect_error("max-age", [&] { Tracker({.max_age = value}).reset(); });
  }
  expect_error("threshold must be in 0..1, not 1.5",
               [&] { tracker.set_params({.threshold = 1.5}); });
  expect_ids(tracker, {make_detection(0)}, 0, {1});
}

TEST(a_track_is_confirmed_on_the_first_frame_or_by_its_second_consecutive_detection) {
  Tracker tracker;
  const Detection first = make_detection(0), second = make_detection(200),
                  third = make_detection(400);
  expect_ids(tracker, {first}, 0.0, {1});
  expect_ids(tracker, {first, second, third}, 0.1, {1, 0, 0});
  expect_ids(tracker, {second, first}, 0.2, {2, 1});
  expect_ids(tracker, {third}, 0.3, {0});
  expect_ids(tracker, {third}, 0.4, {3});
}

TEST(a_low_score_continues_a_track_but_starts_none) {
  Tracker tracker;
  expect_ids(tracker, {make_detection(0), make_detection(200, 0, 0.3f)}, 0.0, {1, 0});
  const Detections low_scores = {make_detection(0, 0, 0.15f), make_detection(200, 0, 0.15f)};
  expect_ids(tracker, low_scores, 0.1, {1, 0});
  expect_ids(tracker, {make_detection(0, 0, 0.05f)}, 0.2, {0});
  expect_ids(tracker, low_scores, 0.3, {1, 0});
  tracker.set_params({.threshold = 0.15});
  expect_ids(tracker, low_scores, 0.4, {1, 0});
  expect_ids(tracker, low_scores, 0.5, {1, 2});
}

TEST(a_score_equal_to_the_threshold_is_high) {
  for (const double threshold : {0.0, 0.7, 1.0}) {
    Tracker tracker({.threshold = threshold});
    for (const double time : {0.0, 0.1})
      expect_ids(tracker, {make_detection(0, 0, threshold)}, time, {1});
  }
}

TEST(ids_stay_within_a_class) {
  Tracker tracker;
  expect_ids(tracker, {make_detection(0, 0, 0.9f, 3)}, 0.0, {1});
  expect_ids(tracker, {make_detection(0, 0, 0.9f, -1)}, 0.1, {0});
  expect_ids(tracker, {make_detection(0, 0, 0.9f, -1), make_detection(0, 0, 0.9f, 3)}, 0.2, {2, 1});
}

TEST(a_box_within_a_tracked_box_is_confirmed_after_half_a_second) {
  Tracker tracker;
  const Detections both = {make_detection(0), {{5, 50, 25, 95}, 0.9f, 0}};
  expect_ids(tracker, {both[0]}, 0, {1});
  for (const double time : {0.1, 0.2, 0.3, 0.55}) expect_ids(tracker, both, time, {1, 0});
  expect_ids(tracker, both, 0.65, {1, 2});
}

TEST(objects_keep_their_ids_when_one_occludes_the_other) {
  Tracker tracker;
  for (int frame = 0; frame < 100; ++frame) {
    const Detection front = make_detection(4 * frame), rear = make_detection(400 - 4 * frame);
    if (std::abs(frame - 50) < 8) {
      expect_ids(tracker, {front}, frame * frame_duration, {1});
    } else {
      expect_ids(tracker, {front, rear}, frame * frame_duration, {1, 2});
    }
  }
}

TEST(motion_follows_the_timestamps_across_dropped_frames) {
  Tracker tracker;
  for (const int frame : {0, 1, 2, 3, 4, 5, 20, 21, 22, 40, 42, 60}) {
    expect_ids(tracker, {make_detection(10 * frame)}, frame * frame_duration, {1});
  }
}

TEST(a_lost_track_ends_after_max_age) {
  for (const double max_age : {0.2, 1.0, 5.0}) {
    Tracker tracker({.max_age = max_age});
    const Detections object = {make_detection(0)};
    expect_ids(tracker, object, 0, {1});
    expect_ids(tracker, {}, 0.1 * max_age, {});
    expect_ids(tracker, object, 0.9 * max_age, {1});
    expect_ids(tracker, {}, 1.0 * max_age, {});
    expect_ids(tracker, object, 2.0 * max_age, {0});
    expect_ids(tracker, object, 2.1 * max_age, {2});
  }
}

TEST(an_active_track_survives_regular_updates_beyond_max_age_but_not_a_stall) {
  Tracker tracker({.max_age = 0});
  for (const double time : {0.0, 0.5, 1.0, 1.5})
    expect_ids(tracker, {make_detection(0)}, time, {1});
  expect_ids(tracker, {make_detection(0)}, 60, {0});
}

TEST(reset_ends_all_tracks_and_reuses_no_id) {
  Tracker tracker;
  expect_ids(tracker, make_grid(2), 5, {1, 2});
  tracker.reset();
  EXPECT(tracker.predict(0).empty());
  expect_ids(tracker, make_grid(2), 0.1, {3, 4});
  Tracker moved = std::move(tracker);
  expect_ids(moved, make_grid(2), 0.2, {3, 4});
}

TEST(predict_extrapolates_the_confirmed_tracks_of_the_last_update) {
  Tracker tracker;
  for (int frame = 0; frame < 60; ++frame) {
    const double time = frame * frame_duration;
    const Detection moving = make_detection(5 * frame, -2 * frame, 0.8f, 7);
    if (frame % 3 == 0) {
      // The second object is lost after frame 0, or is new in each update.
      expect_ids(tracker, {moving, make_detection(1000 + 100 * frame)}, time,
                 {1, frame == 0 ? 2 : 0});
      continue;
    }
    const std::span tracks = tracker.predict(time);
    EXPECT(tracks.size() == (frame < 3 ? 2 : 1), "frame ", frame);
    const auto& [id, predicted] = tracks[0];
    EXPECT(id == 1 && predicted.score == 0.8f && predicted.class_id == 7);
    if (frame < 12) continue;
    for (int index = 0; index < 4; ++index) {
      EXPECT(std::abs(predicted.box[index] - moving.box[index]) < 1, "frame ", frame);
    }
  }
  EXPECT(tracker.predict(10).empty());
}

TEST(invalid_detections_get_no_id_and_change_no_track) {
  const Detections invalid = {{{0, 0, 0, 100}, 0.9f, 0},
                              {{0, 0, 40, 0}, 0.9f, 0},
                              {{40, 0, 0, 100}, 0.9f, 0},
                              {{40, 100, 0, 0}, 0.9f, 0},
                              {{not_a_number, 0, 40, 100}, 0.9f, 0},
                              {{0, 0, 40, not_a_number}, 0.9f, 0},
                              {{-infinity, 0, infinity, 100}, 0.9f, 0},
                              make_detection(0, 0, not_a_number),
                              make_detection(0, 0, infinity)};
  Tracker tracker, reference;
  for (int frame = 0; frame < 3 * std::ssize(invalid); ++frame) {
    const Detection object = make_detection(frame);
    expect_ids(tracker, {invalid[frame / 3], object}, frame * 0.1, {0, 1});
    expect_ids(reference, {object}, frame * 0.1, {1});
    const double time = frame * 0.1 + 0.05;
    const std::span actual = tracker.predict(time);
    EXPECT(actual.size() == 1 &&
           actual[0].detection.box == reference.predict(time)[0].detection.box);
  }
}

TEST(boxes_of_extreme_size_change_no_other_track) {
  constexpr float max = std::numeric_limits<float>::max();
  constexpr float min = std::numeric_limits<float>::denorm_min();
  Tracker tracker;
  for (int frame = 0; frame < 4; ++frame) {
    // The last box moves to the end of the range of float, so its prediction overflows.
    const float right = max * (0.7f + 0.0999f * frame);
    expect_ids(tracker,
               {make_detection(frame),
                {{-max, -max, max, max}, max, 0},
                {{0, 0, min, min}, 0.9f, 0},
                {{right - max / 2, 0, right, 1}, 0.9f, 0}},
               frame * 0.1, {1, 2, 3, 4});
  }
  const std::span tracks = tracker.predict(0.45);
  EXPECT(tracks.size() == 3);
  for (const Track& track : tracks) {
    for (const float coordinate : track.detection.box) EXPECT(std::isfinite(coordinate));
  }
}

TEST(tracks_continue_and_expire_with_unusable_timestamps) {
  using Timestamp = std::optional<double>;
  const std::function<Timestamp(int)> sources[] = {
      [](int) { return std::nullopt; },
      [](int) { return 7; },
      [](int) { return NAN; },
      [](int frame) { return -frame * frame_duration; },
      [](int frame) { return frame % 10 * frame_duration; },
      [](int frame) { return frame % 3 == 0 ? Timestamp(frame * frame_duration) : std::nullopt; },
      [](int frame) { return frame % 7 == 6 ? 0 : 1000 + frame * frame_duration; },
      [](int frame) { return (frame ^ 1) * frame_duration; },
  };
  for (const auto& get_timestamp : sources) {
    Tracker tracker;
    for (int frame = 0; frame < 60; ++frame) {
      expect_ids(tracker, {make_detection(3 * frame), make_detection(0, 500)}, get_timestamp(frame),
                 {1, 2});
    }
    for (int frame = 60; frame < 120; ++frame) expect_ids(tracker, {}, get_timestamp(frame), {});
    expect_ids(tracker, {make_detection(0, 500)}, get_timestamp(120), {0});
  }
}

TEST(extreme_time_steps_keep_the_motion_model_finite) {
  constexpr double max = std::numeric_limits<double>::max();
  Tracker tracker({.max_age = max});
  for (const double time : {-max, max, 0.0, 5e-324, 1e-300, 1.0, 1e300, 2.0}) {
    expect_ids(tracker, {make_detection(0)}, time, {1});
  }
}

TEST(too_many_detections_are_an_error_that_changes_no_track) {
  Tracker tracker;
  expect_ids(tracker, make_grid(2), 0, {1, 2});
  expect_error("4097 detections, but the tracker's limit is 4096",
               [&] { tracker.update(make_grid(limits::detections_per_frame + 1), 100); });
  expect_ids(tracker, make_grid(2), 0.1, {1, 2});
}

TEST(the_track_limit_removes_the_tracks_that_were_lost_longest) {
  constexpr int count = limits::detections_per_frame;
  Tracker tracker({.max_age = 100});
  double time = 0;
  const auto count_ids = [&](int group) {
    const std::span ids = tracker.update(make_grid(count, group * 20'000), time += 0.1);
    return count - std::ranges::count(ids, 0);
  };
  EXPECT(count_ids(0) == count);
  for (const int group : {1, 2}) {
    for (const int expected : {0, count}) EXPECT(count_ids(group) == expected, "group ", group);
  }
  EXPECT(count_ids(1) == count);
  EXPECT(count_ids(0) == 0);
}

TEST(ids_are_unique_when_all_boxes_overlap) {
  for (const double spacing : {0.0, 0.05}) {
    Tracker tracker;
    Detections detections;
    for (int index = 0; index < 200; ++index) detections.push_back(make_detection(index * spacing));
    for (int frame = 0; frame < 30; ++frame) {
      const std::span ids = tracker.update(detections, frame * frame_duration);
      std::set<int64_t> unique_ids;
      for (const int64_t id : ids) EXPECT(id == 0 || unique_ids.insert(id).second, "id ", id);
      EXPECT(unique_ids.size() >= (spacing == 0 ? 16 : 200), "frame ", frame);
    }
  }
}

TEST(many_noisy_objects_keep_their_ids_in_any_unit) {
  for (const float scale : {1.0f, 1.0f / 8192}) {
    Random random(1);
    Tracker tracker;
    for (int frame = 0; frame < 60; ++frame) {
      Detections detections;
      Ids expected;
      for (int64_t id = 1; Detection detection : make_grid(300)) {
        for (float& value : detection.box)
          value = (value + 3 * frame + random.between(-2, 2)) * scale;
        if (frame == 0 || !random.one_in(10)) {
          const int64_t index = frame == 0 ? id - 1 : random.between(0, expected.size());
          detections.insert(detections.begin() + index, detection);
          expected.insert(expected.begin() + index, id);
        }
        ++id;
      }
      expect_ids(tracker, detections, frame * frame_duration, expected);
    }
  }
}

TEST(a_million_frames_need_no_allocation_after_the_first_thousand) {
  const int64_t initial_count = get_allocation_count();
  Tracker tracker;
  EXPECT(get_allocation_count() > initial_count, "operator new is not counted");
  int64_t warm_count = 0;
  int64_t last_id = 0;
  for (int frame = 0; frame < 1'000'000; ++frame) {
    if (frame == 1000) warm_count = get_allocation_count();
    const double time = frame * frame_duration;
    if (frame % 4 == 3) {
      tracker.predict(time);
      continue;
    }
    // A permanent object, one that is replaced every 20 frames, and a false detection.
    const int generation = frame / 20;
    const std::array detections = {make_detection(0), make_detection(generation % 5 * 100, 200),
                                   make_detection(frame % 10 * 100, 400)};
    const std::span ids = tracker.update(detections, time);
    EXPECT(ids[0] == 1);
    last_id = ids[1];
  }
  EXPECT(last_id >= 50'000, "last_id is ", last_id);
  EXPECT(get_allocation_count() == warm_count, get_allocation_count() - warm_count, " allocations");
}

}  // namespace tessera::tracking::tests
