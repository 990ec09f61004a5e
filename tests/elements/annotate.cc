// annotate, linked by hand: which results reach which frame.
#include <deque>
#include <random>
#include <set>

#include "elements/stand_in_model.h"

namespace tessera::test::annotate {
namespace {

constexpr GstClockTime period = 10 * GST_MSECOND;

/// Each frame's class is its red level. `video` and `model` are elements in the two branches.
class Classifier : public Harness {
 public:
  explicit Classifier(std::string_view properties = {}, std::string_view video_branch = "identity")
      : Harness(make_launch(properties, video_branch), video_caps("RGB", 8, 8)) {}

  /// Drops these buffers of a branch, and flags the next one, as a leaky queue does.
  void drop_buffers(const char* branch, std::set<int> indices) {
    Loss& loss = losses_.emplace_back(std::move(indices));
    const auto probe = [](GstPad*, GstPadProbeInfo* info, void* data) {
      Loss& state = *static_cast<Loss*>(data);
      const int index = state.next++;
      if (state.indices.contains(index)) return GST_PAD_PROBE_DROP;
      if (!state.indices.contains(index - 1)) return GST_PAD_PROBE_OK;
      info->data = gst_buffer_make_writable(GST_PAD_PROBE_INFO_BUFFER(info));
      GST_BUFFER_FLAG_SET(info->data, GST_BUFFER_FLAG_DISCONT);
      return GST_PAD_PROBE_OK;
    };
    gst_pad_add_probe(own(gst_element_get_static_pad(element(branch), "sink")).get(),
                      GST_PAD_PROBE_TYPE_BUFFER, probe, &loss, nullptr);
  }

  void push_frame(int level, GstClockTime pts, guint64 offset = GST_BUFFER_OFFSET_NONE) const {
    Buffer frame = make_scene(8, 8, {{0, 0, 8, 8, {static_cast<uint8_t>(level), 0, 0}}}, pts);
    GST_BUFFER_OFFSET(frame.get()) = offset;
    push(std::move(frame));
  }

  /// Fails if the frame has another frame's class. Returns whether it has its own.
  bool pull_frame(int level) {
    const Buffer frame = pull();
    EXPECT(read_as(frame)[0] == level, level);
    const nlohmann::json json = read_json(frame, 8, 8);
    EXPECT((json["state"] == "fresh") == !json["classes"].empty(), json.dump());
    EXPECT(json["classes"].empty() || json["classes"][0]["class"] == level, json.dump());
    return !json["classes"].empty();
  }

  ~Classifier() { gst_element_set_state(raw()->element, GST_STATE_NULL); }

 private:
  struct Loss {
    std::set<int> indices;
    int next = 0;
  };

  static std::string make_launch(std::string_view properties, std::string_view video_branch) {
    register_stand_in_model();
    return text::concat(
        "tee name=t ! queue name=video ! ", video_branch, " ! annotate name=a ", properties,
        " t. ! queue name=model ! preproc type=uint8 ! standinmodel task=classify ! topk k=1 ! a.");
  }

  std::deque<Loss> losses_;
};

TEST(each_frame_gets_its_own_results_whatever_its_timestamp) {
  const std::vector<std::vector<GstClockTime>> streams{
      {0, 1, 2, 3, 4, 5},
      {7, 7, 7, 8, 8, 9},
      {5, 4, 9, 1, 1, 0},
      std::vector(6, GST_CLOCK_TIME_NONE),
      {3, GST_CLOCK_TIME_NONE, 3, GST_CLOCK_TIME_NONE, 0, 1}};
  for (const std::vector<GstClockTime>& timestamps : streams) {
    Classifier harness;
    for (int level = 0; const GstClockTime pts : timestamps) harness.push_frame(level++, pts);
    for (int level = 0; level < 6; ++level) EXPECT(harness.pull_frame(level), level);
  }
}

TEST(lost_buffers_never_move_results_to_another_frame) {
  for (unsigned seed = 0; seed < 60; ++seed) {
    std::mt19937 random(seed);
    const bool has_repeats = seed % 3 == 1;
    const bool has_offsets_only = seed % 3 == 2;
    std::array<std::set<int>, 2> lost;
    for (int index = 0; index < 20; ++index) {
      // With repeated timestamps, losses in both branches or at the start would leave no trace.
      for (size_t branch = 0; branch < 2; ++branch) {
        if (random() % 5 == 0 && (!has_repeats || (branch == seed % 2 && index > 0)))
          lost[branch].insert(index);
      }
    }
    Classifier harness;
    harness.drop_buffers("video", lost[0]);
    harness.drop_buffers("model", lost[1]);
    for (int index = 0; index < 20; ++index) {
      harness.push_frame(
          index,
          has_offsets_only ? GST_CLOCK_TIME_NONE : (has_repeats ? index / 2 : index) * period,
          has_offsets_only ? index : GST_BUFFER_OFFSET_NONE);
    }
    harness.send(gst_event_new_eos());
    for (int index = 0; index < 20; ++index) {
      if (lost[0].contains(index)) continue;
      const bool has_results = harness.pull_frame(index);
      EXPECT(has_repeats || has_results == !lost[1].contains(index), "seed ", seed, ", frame ",
             index);
    }
  }
}

TEST(a_loss_among_frames_with_no_timestamps_is_an_error) {
  Classifier harness;
  harness.drop_buffers("model", {1});
  for (int level = 0; level < 3; ++level) harness.push_frame(level, GST_CLOCK_TIME_NONE);
  EXPECT(harness.pull_frame(0));
  expect_error("do-timestamp", [&] { harness.pull(); });
}

TEST(gaps_flushes_segments_and_eos_keep_the_pairing) {
  Classifier harness;
  for (int round = 0; round < 3; ++round) {
    const GstClockTime pts = round == 1 ? GST_CLOCK_TIME_NONE : 0;
    harness.push_frame(1, pts);
    for (int gap = 0; gap < 100; ++gap) harness.send(gst_event_new_gap(0, 0));
    harness.push_frame(2, pts);
    GstSegment segment;
    gst_segment_init(&segment, GST_FORMAT_TIME);
    segment.base = GST_SECOND;
    harness.send(gst_event_new_segment(&segment));
    harness.push_frame(3, pts);
    for (const int level : {1, 2, 3}) EXPECT(harness.pull_frame(level), round, ' ', level);
    EXPECT(harness.take_events(GST_EVENT_GAP).size() == 100);
    for (int level = 10; level < 20; ++level) harness.push_frame(level, pts);
    if (round == 1) harness.send(gst_event_new_eos());
    harness.flush();
    for (int level = 10; harness.count_queued_buffers() > 0; ++level) harness.pull_frame(level);
  }
  EXPECT(harness.take_errors().empty());
}

TEST(hold_repeats_the_last_results) {
  Classifier harness("hold=true");
  harness.drop_buffers("model", {1});
  for (int level = 0; level < 4; ++level) harness.push_frame(level + 5, level * period);
  EXPECT(harness.pull_frame(5));
  const nlohmann::json json = read_json(harness.pull(), 8, 8);
  EXPECT(json["state"] == "held" && json["classes"][0]["class"] == 5, json.dump());
  EXPECT(harness.pull_frame(7));
}

TEST(posts_a_message_with_the_json) {
  Classifier harness("post-messages=true");
  harness.push_frame(9, 1234);
  const nlohmann::json expected = read_json(harness.pull(), 8, 8);
  const auto messages = harness.take_element_messages();
  EXPECT(messages.size() == 1 && gst_message_has_name(messages[0].get(), "results"));
  const GstStructure* fields = gst_message_get_structure(messages[0].get());
  guint64 timestamp = 0;
  EXPECT(gst_structure_get_uint64(fields, "timestamp", &timestamp) && timestamp == 1234);
  EXPECT(nlohmann::json::parse(gst_structure_get_string(fields, "json")) == expected);
}

TEST(a_crop_in_one_branch_is_an_error_that_names_region) {
  Classifier harness("", "videoscale ! video/x-raw,width=4,height=4");
  harness.push_frame(1, 0);
  expect_error("region", [&] { harness.pull(); });
}

TEST(rejects_tensors_that_no_decoder_made) {
  Harness harness("tee name=t ! queue ! annotate name=a t. ! queue ! preproc ! a.",
                  video_caps("RGB", 8, 8));
  harness.push(make_scene(8, 8, {}));
  expect_error("not the output of boxdec", [&] { harness.pull(); });
}

TEST(json_keeps_any_label_and_reads_rois_without_params) {
  Harness harness("resultjson", video_caps("RGB", 8, 8));
  const char* const label = "a \"b\"\\\n<é>";
  Buffer frame = with_region(make_scene(8, 8, {}, GST_CLOCK_TIME_NONE), 0, 1, 2, 3, 4, label);
  const Bytes line = read_as(harness.convert(with_region(std::move(frame), 0, 0, 0, 1, 1, "\xff")));
  EXPECT(std::ranges::count(line, '\n') == 1 && line.back() == '\n');
  const nlohmann::json json = nlohmann::json::parse(line);
  EXPECT(json["pts"].is_null() && json["classes"].empty() && json["objects"].size() == 2,
         json.dump());
  EXPECT(json["objects"][0]["label"] == label &&
         json["objects"][0]["box"] == nlohmann::json({1, 2, 4, 6}));
  harness.expect_fields("media=application/json");
}

}  // namespace
}  // namespace tessera::test::annotate
