// The ROIs that preproc selects, and its slices.
#include "elements/harness.h"

namespace tessera::test {
namespace {

Buffer create_frame_with_rois() {
  Buffer frame = make_buffer(ramp(256));
  frame = with_region(std::move(frame), 1, 4, 6, 8, 4, "car");
  frame = with_region(std::move(frame), 2, 0, 0, 2, 2, "Traffic Light");
  return with_region(std::move(frame), 3, 10, 12, 4, 4, "person");
}

}  // namespace

TEST(roi_type_is_a_list) {
  const std::pair<const char*, std::vector<double>> cases[] = {{"person,car", {1, 3}},
                                                               {" traffic light , CAR ", {1, 2}},
                                                               {"['person', 'bus']", {3}},
                                                               {"*", {1, 2, 3}}};
  Harness harness("preproc width=2 height=2 batch-size=3", video_caps("GRAY8", 16, 16));
  for (const auto& [types, ids] : cases) {
    harness.set("roi-type", types);
    expect_values(geometry(harness.convert(create_frame_with_rois()), "roi-id"), ids, 0, types);
  }
}

TEST(rois_are_filtered_then_grown_then_squared_then_clipped) {
  Harness harness(
      "preproc width=12 height=12 resize=stretch batch-size=3 roi-min-size=3 roi-margin=0.25 "
      "roi-square=true",
      video_caps("GRAY8", 16, 16));
  const Buffer output = harness.convert(create_frame_with_rois());
  expect_values(geometry(output, "roi-id"), {1, 3});
  expect_values(geometry(output, "total"), {2});
  expect_values(geometry(output, "matrix"), {1, 0, 2, 0, 1, 2, 0.5, 0, 9, 0, 5.0 / 12, 11});
}

TEST(one_warning_names_the_types_if_none_ever_matches) {
  for (const bool matches_first : {false, true}) {
    Harness harness("preproc width=2 height=2 batch-size=1 roi-type=face",
                    video_caps("GRAY8", 16, 16));
    if (matches_first) harness.convert(with_region(make_buffer(ramp(256)), 1, 0, 0, 2, 2, "face"));
    for (int frame = 1; frame <= 210; ++frame) {
      EXPECT(harness.push(create_frame_with_rois()) == GST_FLOW_OK);
      const std::vector<std::string> warnings = harness.take_warnings();
      EXPECT(warnings.size() == (frame == 100 && !matches_first ? 1 : 0), frame);
      EXPECT(warnings.empty() || warnings[0].contains("'Traffic Light', 'car', 'person'"));
    }
  }
}

TEST(slices_come_row_by_row_and_then_the_whole_region) {
  Harness harness(
      "preproc slice-size=2X2 slice-overlap=0 region=1,1,3,4 type=uint8 channel-order=gray",
      video_caps("GRAY8", 16, 16));
  EXPECT(harness.push(create_frame_with_rois()) == GST_FLOW_OK);
  EXPECT(harness.count_queued_buffers() == 5);
  harness.expect_fields("dimensions=1:2:2:1");
  for (int index = 0; index < 5; ++index) {
    const Buffer output = harness.pull();
    expect_values<double>(geometry(output, "first-index"), {1.0 * index});
    expect_values(geometry(output, "total"), {5});
    expect_values(geometry(output, "roi-id"), {-1});
    if (index == 4) {
      expect_values(geometry(output, "matrix"), {1.5, 0, 1, 0, 2, 1});
      continue;
    }
    const int x = 1 + index % 2;
    const int y = 1 + index / 2 * 2;
    expect_values<double>(geometry(output, "matrix"), {1, 0, 1.0 * x, 0, 1, 1.0 * y});
    EXPECT(read_as(output)[0] == 16 * y + x);
  }
}

TEST(slices_fill_batches) {
  // The step is 7 - int(0.2 * 7), so the columns start at 0, 6 and 9.
  for (const bool is_hinted : {false, true}) {
    Harness harness(
        text::concat("preproc slice-size=7x16 slice-whole=false ", is_hinted ? "" : "batch-size=2"),
        video_caps("GRAY8", 16, 16), is_hinted ? tensor_caps("3:7:16:2", "float32") : "");
    expect_values(geometry(harness.convert(make_buffer(ramp(256))), "matrix"),
                  {1, 0, 0, 0, 1, 0, 1, 0, 6, 0, 1, 0});
    expect_values(geometry(harness.pull(), "matrix"), {1, 0, 9, 0, 1, 0});
    EXPECT(harness.count_queued_buffers() == 0);
  }
}

TEST(a_single_slice_is_not_followed_by_the_whole_image) {
  Harness harness("preproc slice-size=640x640", video_caps("GRAY8", 16, 16));
  expect_values(geometry(harness.convert(make_buffer(ramp(256))), "total"), {1});
}

TEST(a_bad_size_slice_or_roi_setting_is_named) {
  const std::pair<const char*, std::vector<std::string>> cases[] = {
      {"slice-size=8x8 slice-overlap=1", {"slice-overlap 1"}},
      {"slice-size=8x8 slice-overlap=nan", {"slice-overlap"}},
      {"slice-overlap=0.5", {"slice-overlap", "slice-size"}},
      {"slice-size=8", {"slice-size", "WxH"}},
      {"slice-size=0x8", {"slice-size width 0"}},
      {"slice-size=1x1", {"slice-size 1x1", "10000 slices", "4096"}},
      {"slice-size=8x8 region=100,0,5,5", {"region", "outside"}},
      {"slice-size=8x8 roi-type=car", {"roi-type", "slice-size"}},
      {"roi-margin=0.1", {"roi-margin", "batch-size"}},
      {"batch-size=1 roi-margin=-1", {"roi-margin -1"}},
      {"batch-size=1 roi-min-size=-1", {"roi-min-size -1"}},
      {"batch-size=1 roi-type=a,,b", {"roi-type", "empty"}},
      {"short-side=8 width=8", {"short-side", "width"}},
      {"short-side=9 long-side=8", {"short-side 9", "long-side 8"}},
      {"long-side=16384 size-multiple=100", {"size-multiple", "16400"}},
      {"border=0 border-color=1", {"border-color"}},
      {"border-color=1,2", {"border-color", "2 values"}},
      {"border-color=256", {"border-color 256"}},
  };
  for (const auto& [properties, words] : cases) {
    Harness(text::concat("preproc ", properties), video_caps("GRAY8", 100, 100))
        .expect_rejection(make_buffer(noise(10000)), words);
  }
}

}  // namespace tessera::test
