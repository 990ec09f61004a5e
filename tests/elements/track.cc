// The track element. tests/kernels/tracking.cc tests its algorithm.
#include "elements/stand_in_model.h"
#include "meta/result_params.h"

namespace tessera::test::track {
namespace {

using Json = nlohmann::json;
constexpr GstClockTime period = 40 * GST_MSECOND;

Buffer make_frame(int index) {
  return make_scene(128, 64,
                    {{2 * index, 8, 24, 24, {static_cast<uint8_t>(255 - index), 0, 0}},
                     {100 - 2 * index, 36, 24, 24, {0, 255, 0}}},
                    index * period);
}

TEST(every_frame_has_boxes_when_the_detector_skips_frames) {
  Harness harness(make_stand_in_bin("detect", "interval=3 ! track"), video_caps("RGB", 128, 64));
  set_not_live(harness);
  for (int index = 0; index < 30; ++index) {
    const Json json = read_json(harness.convert(make_frame(index)), 128, 64);
    EXPECT(json["state"] == (index % 3 == 0 ? "fresh" : "predicted") && json["objects"].size() == 2,
           json.dump());
    for (const Json& object : json["objects"]) {
      const int class_id = object["class"];
      EXPECT(object["track"] == class_id + 1 && object["label"] == text::concat(class_id),
             json.dump());
      const int expected_x = class_id == 0 ? 2 * index : 100 - 2 * index;
      EXPECT(std::abs(object["box"][0].get<double>() - expected_x) <= (index < 12 ? 4 : 1),
             json.dump());
    }
  }
}

TEST(classify_runs_once_in_each_interval_for_each_track) {
  Harness harness(text::concat(make_stand_in_bin("detect"), " ! track ! ",
                               make_stand_in_bin("classify", "roi-type=0 interval=4 decode::k=1")),
                  video_caps("RGB", 128, 64));
  set_not_live(harness);
  for (int index = 0; index < 12; ++index) {
    const Json json = read_json(harness.convert(make_frame(index)), 128, 64);
    const Json& classes = json["objects"][0]["classes"];
    EXPECT(classes.size() == 1 && classes[0]["class"] == 255 - index / 4 * 4, json.dump());
    EXPECT(json["state"] == "fresh" && json["objects"][1]["classes"].empty(), json.dump());
  }
}

int get_first_track(Harness& harness, GstClockTime pts) {
  Buffer frame = with_region(make_scene(64, 64, {}, pts), 0, 10, 10, 20, 20);
  // Empty, huge and wrapped boxes, and params that are not numbers.
  frame = with_region(with_region(std::move(frame), 0, 5, 5, 0, 0), 0, -5, -5, -1, -1);
  frame = with_region(std::move(frame), 0, 40, 40, 8, 8);
  gst_video_region_of_interest_meta_add_param(
      gst::list_rois(frame.get()).back(),
      gst_structure_new("detection", "confidence", G_TYPE_DOUBLE, NAN, "x_min", G_TYPE_STRING, "?",
                        nullptr));
  const GstMemory* memory = gst_buffer_peek_memory(frame.get(), 0);
  frame = harness.convert(std::move(frame));
  EXPECT(gst_buffer_peek_memory(frame.get(), 0) == memory);
  return gst::read_track_id(gst::list_rois(frame.get())[0]);
}

TEST(rois_without_params_keep_their_track_among_invalid_boxes_and_timestamps) {
  Harness harness("track", video_caps("RGB", 64, 64));
  for (const GstClockTime pts :
       {GstClockTime{0}, period, GST_CLOCK_TIME_NONE, period, GstClockTime{0}, 2 * period})
    EXPECT(get_first_track(harness, pts) == 1);
}

TEST(a_flush_or_a_new_segment_ends_all_tracks) {
  Harness harness("track", video_caps("RGB", 64, 64));
  const int first = get_first_track(harness, 0);
  harness.flush();
  const int second = get_first_track(harness, period);
  GstSegment segment;
  gst_segment_init(&segment, GST_FORMAT_TIME);
  segment.base = GST_SECOND;
  harness.send(gst_event_new_segment(&segment));
  EXPECT(first == 1 && second > first && get_first_track(harness, 2 * period) > second);
}

TEST(rejects_wrong_settings_and_too_many_objects) {
  Harness("track threshold=2").expect_one_error({"threshold"});
  Harness("track max-age=-1").expect_one_error({"max-age"});
  Buffer frame = make_scene(64, 64, {});
  for (int index = 0; index < 4097; ++index)
    frame = with_region(std::move(frame), index, 0, 0, 8, 8);
  Harness("track", video_caps("RGB", 64, 64)).expect_rejection(frame, {"4097", "4096"});
}

}  // namespace
}  // namespace tessera::test::track
