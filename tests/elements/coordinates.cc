// ROIs, `region` and the geometry meta are measured in the image that the video caps describe.
#include "elements/harness.h"

namespace tessera::test {
namespace {

/// A 4x2 image of the values 18..21 and 26..29: copied out of an 8x8 ramp, or cropped by a meta.
Buffer create_cropped_frame(bool has_crop_meta) {
  if (!has_crop_meta) return make_buffer(Bytes{18, 19, 20, 21, 26, 27, 28, 29});
  return with_crop(with_video_meta(make_buffer(ramp(64)), GST_VIDEO_FORMAT_GRAY8, 8, 8, {{0, 8}}),
                   2, 2, 4, 2);
}

bool has_geometry(const Buffer& buffer) {
  return gst_buffer_get_custom_meta(buffer.get(), "TesseraGeometryMeta") != nullptr;
}

}  // namespace

TEST(crop_meta_and_copied_crop_give_the_same_coordinates) {
  for (const bool has_crop_meta : {false, true}) {
    for (const bool uses_roi : {false, true}) {
      Harness harness(text::concat("preproc width=2 height=1 type=uint8 channel-order=gray ",
                                   uses_roi ? "batch-size=1" : "region=1,1,2,1"),
                      video_caps("GRAY8", 4, 2));
      const Buffer output =
          harness.convert(with_region(create_cropped_frame(has_crop_meta), 1, 1, 1, 2, 1));
      expect_values(read_as(output), {27, 28});
      expect_values(geometry(output, "matrix"), {1, 0, 1, 0, 1, 1});
      expect_values(geometry(output, "source-width"), {4});
      expect_values(geometry(output, "source-height"), {2});
    }
  }
}

TEST(crop_inside_the_caps_image_keeps_its_offset) {
  Harness harness("preproc", video_caps("GRAY8", 8, 8));
  const Buffer output = harness.convert(create_cropped_frame(true));
  expect_values(geometry(output, "matrix"), {1, 0, 2, 0, 1, 2});
  expect_values(geometry(output, "source-width"), {8});
}

TEST(region_is_clipped_and_may_change_while_playing) {
  Harness harness("preproc type=uint8 channel-order=gray region=6,-1,5,2",
                  video_caps("GRAY8", 8, 8));
  expect_values(harness.convert(ramp(64)), {6, 7});
  harness.set("region", " [1, 2, 1, 3] ");
  expect_values(harness.convert(ramp(64)), {17, 25, 33});
}

TEST(rois_are_measured_before_rotation) {
  Harness harness(
      "preproc width=1 height=2 batch-size=1 type=uint8 channel-order=gray video-direction=90l",
      video_caps("GRAY8", 8, 4));
  const Buffer output = harness.convert(with_region(make_buffer(ramp(32)), 1, 5, 1, 2, 1));
  expect_values(read_as(output), {14, 13});
  expect_values(geometry(output, "matrix"), {0, -1, 7, 1, 0, 1});
}

TEST(geometry_meta_gives_content_and_position_in_the_frames_images) {
  Harness harness("preproc width=8 height=4 batch-size=2", video_caps("GRAY8", 8, 8));
  harness.push(
      with_region(with_region(with_region(make_buffer(ramp(64)), 1, 0, 0, 8, 2), 2, 9, 9, 1, 1), 3,
                  0, 0, 2, 2));
  const Buffer first = harness.pull();
  const Buffer second = harness.pull();
  expect_values(geometry(first, "content"), {0, 1, 8, 2, 0, 0, 0, 0});
  expect_values(geometry(second, "content"), {2, 0, 4, 4});
  for (const auto& [field, value] :
       {std::pair("first-index", 2.0), {"total", 3}, {"width", 8}, {"height", 4}}) {
    expect_values(geometry(second, field), {value}, 0, field);
  }
}

TEST(every_batch_inherits_the_frames_untagged_metas) {
  Harness harness("preproc batch-size=1", video_caps("GRAY8", 8, 8));
  Buffer frame = with_region(with_region(make_buffer(ramp(64)), 1, 0, 0, 2, 2), 2, 0, 0, 2, 2);
  const auto clock = own(gst_caps_new_empty_simple("timestamp/x-ntp"));
  gst_buffer_add_reference_timestamp_meta(frame.get(), clock.get(), 5, 6);
  harness.push(std::move(frame));
  for (int index = 0; index < 2; ++index) {
    EXPECT(gst_buffer_get_reference_timestamp_meta(harness.pull().get(), clock.get()) != nullptr);
  }
}

TEST(permute_corrects_the_matrix_if_it_exchanges_x_and_y) {
  const auto convert = [](std::string_view chain) {
    return Harness(text::concat("preproc width=4 height=6 ! ", chain), video_caps("GRAY8", 8, 4))
        .convert(make_buffer(ramp(32)));
  };
  for (const char* chain :
       {"permute permutation=0,2,1,3 layout=NHWC", "permute permutation=0,1,2,3 layout=NWHC",
        "npyenc ! npydec ! permute permutation=0,2,1,3"}) {
    const Buffer output = convert(chain);
    expect_values(geometry(output, "matrix"), {0, 2, 0, 2, 0, -4}, 0, chain);
    expect_values(geometry(output, "content"), {2, 0, 2, 4}, 0, chain);
    expect_values(geometry(output, "width"), {6}, 0, chain);
  }
  // The names follow their axes, so x is still W.
  expect_values(geometry(convert("permute permutation=0,2,1,3"), "matrix"), {2, 0, 0, 0, 2, -4});
  for (const char* chain :
       {"tensorview", "permute permutation=0,1,2,3 layout=NABC", "quanttess input-layout=NWHC"}) {
    EXPECT(!has_geometry(convert(chain)), chain);
  }
}

}  // namespace tessera::test
