#include "elements/harness.h"

namespace tessera::test {

using Counts = std::vector<int32_t>;

TEST(counts_luma_and_skips_row_padding) {
  const std::string caps = video_caps("I420", 5, 3);
  Harness harness("histogram", caps);
  Counts expected(256);
  expected[77] = 15;
  expect_values(read_as<int32_t>(harness.convert(flat_frame(caps, {77, 10, 20}))), expected);
  harness.expect_fields("dimensions=256:1:1 types=int32 framerate=30/1");
}

TEST(counts_channels_in_rgb_order_whatever_the_byte_order) {
  for (const char* format : {"RGB", "BGR", "xBGR", "BGRA", "GBR"}) {
    const std::string caps = video_caps(format, 3, 2);
    Harness harness("histogram bins=4", caps);
    expect_values(read_as<int32_t>(harness.convert(flat_frame(caps, {0, 100, 255}))),
                  {6, 0, 0, 0, 0, 6, 0, 0, 0, 0, 0, 6}, 0, format);
  }
}

TEST(counts_only_the_crop) {
  Harness harness("histogram bins=16 range=0,16", video_caps("GRAY8", 4, 4));
  expect_values(read_as<int32_t>(harness.convert(with_crop(make_buffer(ramp(16)), 1, 2, 2, 1))),
                {0, 0, 0, 0, 0, 0, 0, 0, 0, 1, 1, 0, 0, 0, 0, 0});
}

TEST(bins_floats_as_numpy_does) {
  Harness harness("histogram bins=2 range=-1,1", tensor_caps("1:7:1:1", "float32"));
  expect_values(harness.convert<int32_t>(Floats{-1, -0.5, 0, 1, 1.5, -2, NAN}), {2, 2});
}

TEST(finds_batch_and_channels_by_input_layout) {
  Harness harness("histogram bins=2 range=0,2 input-layout=nchw", tensor_caps("3:1:2:2", "uint8"));
  expect_values(harness.convert<int32_t>(Bytes{0, 0, 0, 0, 0, 1, 0, 1, 1, 1, 1, 1}),
                {3, 0, 2, 1, 1, 2, 0, 3});
  harness.expect_fields("dimensions=2:2:2");
}

TEST(default_range_of_a_picture_is_black_to_white) {
  for (const auto& [format, white, black] :
       {std::tuple("RGB", Bytes{255, 255, 255}, Bytes{0, 0, 0}),
        {"NV12", {235, 128, 128}, {16, 128, 128}}}) {
    const std::string caps = video_caps(format, 8, 8);
    for (const char* settings :
         {"", "pixel-max=255", "mean=0.485,0.456,0.406 std=0.229,0.224,0.225",
          "pixel-max=255 mean=127.5 std=127.5"}) {
      Harness harness(text::concat("preproc width=6 ", settings, " ! histogram bins=2"), caps);
      expect_values(read_as<int32_t>(harness.convert(flat_frame(caps, white))),
                    {0, 36, 0, 36, 0, 36}, 0, settings);
      expect_values(read_as<int32_t>(harness.convert(flat_frame(caps, black))),
                    {36, 0, 36, 0, 36, 0}, 0, settings);
    }
  }
}

TEST(vectors_and_matrices_are_one_channel) {
  for (const char* dimensions : {"48", "8:6", "8:6:1:1"}) {
    Harness harness("histogram bins=2 range=0,48", tensor_caps(dimensions, "uint8"));
    expect_values(harness.convert<int32_t>(ramp(48)), {24, 24}, 0, dimensions);
  }
  expect_values(
      Harness("quanttess type=uint8 flat=true ! histogram bins=1", video_caps("RGB", 4, 4))
          .convert<int32_t>(ramp(48)),
      {48});
}

TEST(takes_bins_from_downstream) {
  Harness harness("histogram", video_caps("GRAY8", 16, 16), "other/tensors,dimensions=2:1:1:1");
  expect_values(harness.convert<int32_t>(ramp(256)), {128, 128});
}

TEST(threads_give_the_same_counts) {
  const std::string caps = video_caps("RGB", 1920, 1080);
  const Bytes frame = noise(frame_bytes(caps));
  expect_values(Harness("histogram n-threads=3", caps).convert<int32_t>(frame),
                Harness("histogram", caps).convert<int32_t>(frame));
}

TEST(posts_counts_mean_and_percentiles_when_asked) {
  Harness harness("histogram", video_caps("GRAY8", 100, 1));
  harness.convert(ramp(100));
  EXPECT(harness.take_element_messages().empty());

  harness.set("post-messages", "true");
  Buffer frame = make_buffer(ramp(100));
  GST_BUFFER_PTS(frame.get()) = 7 * GST_SECOND;
  const Counts counts = read_as<int32_t>(harness.convert(std::move(frame)));
  const auto messages = harness.take_element_messages();
  EXPECT(messages.size() == 1 && gst_message_has_name(messages[0].get(), "histogram"));
  const GstStructure* fields = gst_message_get_structure(messages[0].get());
  expect_values(get_numbers(fields, "counts"), {counts.begin(), counts.end()});
  for (const auto& [field, value] : {std::pair("mean", 49.5),
                                     {"p1", 0},
                                     {"p5", 4},
                                     {"p50", 49},
                                     {"p99", 98},
                                     {"bins", 256},
                                     {"running-time", 7e9}}) {
    expect_values(get_numbers(fields, field), {value}, 0, field);
  }
}

TEST(a_grid_divides_the_region_of_the_caps_image) {
  Harness harness("histogram bins=1 range=0,27 region=1,0,9,2 grid=2x2", video_caps("GRAY8", 4, 2));
  // The image is 18..21 and 26..29, so the cells are 19; 20, 21; 27; and 28, 29.
  const Buffer output = harness.convert(with_crop(
      with_video_meta(make_buffer(ramp(64)), GST_VIDEO_FORMAT_GRAY8, 8, 8, {{0, 8}}), 2, 2, 4, 2));
  expect_values(read_as<int32_t>(output), {1, 2, 1, 0});
  harness.expect_fields("dimensions=1:1:4");
}

TEST(a_bad_grid_or_region_is_named) {
  for (const auto& [properties, reason] : {std::pair("grid=5x1", "finer"),
                                           {"grid=4", "16x9"},
                                           {"grid=-1x2", "limits"},
                                           {"region=4,0,1,1", "outside"}}) {
    Harness(text::concat("histogram ", properties), video_caps("GRAY8", 4, 4))
        .expect_rejection(make_buffer(ramp(16)),
                          {std::string(text::split(properties, "=")[0]), reason});
  }
}

TEST(borders_and_unused_images_are_not_counted) {
  for (const char* layout : {"NHWC", "NCHW", "mla:3x5x1"}) {
    Harness harness(
        text::concat("preproc width=8 height=8 batch-size=2 type=uint8 channel-order=gray layout=",
                     layout, " ! histogram bins=2 range=4,11 grid=1x2 post-messages=true"),
        video_caps("GRAY8", 8, 2));
    const Buffer output = harness.convert(with_region(make_buffer(ramp(16)), 1, 0, 0, 8, 2));
    expect_values(read_as<int32_t>(output), {4, 0, 0, 4, 0, 0, 0, 0}, 0, layout);
    const auto messages = harness.take_element_messages();
    const GstStructure* fields = gst_message_get_structure(messages.at(0).get());
    expect_values(get_numbers(fields, "count"), {2});
    expect_values(get_numbers(fields, "below"), {4, 0, 0, 0});
    expect_values(get_numbers(fields, "above"), {0, 4, 0, 0});
    EXPECT(!gst_structure_has_field(fields, "black"));
  }
}

TEST(the_message_has_the_nominal_levels_of_video) {
  for (const auto& [format, black, white] :
       {std::tuple("NV12", 16.0, 235.0), {"I420_10LE", 64, 940}, {"GRAY16_BE", 0, 65535}}) {
    const std::string caps = video_caps(format, 4, 4);
    Harness harness("histogram post-messages=true", caps);
    harness.convert(noise(frame_bytes(caps)));
    const auto messages = harness.take_element_messages();
    const GstStructure* fields = gst_message_get_structure(messages.at(0).get());
    expect_values(get_numbers(fields, "black"), {black});
    expect_values(get_numbers(fields, "white"), {white});
  }
}

TEST(a_channel_with_nothing_counted_has_no_mean) {
  const std::string caps = video_caps("RGB", 4, 1);
  Harness harness("histogram bins=4 range=0,16 post-messages=true", caps);
  harness.convert(flat_frame(caps, {5, 200, 16}));
  const auto messages = harness.take_element_messages();
  expect_values(get_numbers(gst_message_get_structure(messages.at(0).get()), "mean"),
                {5.5, NAN, 14});
}

}  // namespace tessera::test
