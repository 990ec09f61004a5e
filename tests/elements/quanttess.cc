#include "elements/harness.h"

namespace tessera::test {

using Codes = std::vector<int8_t>;

TEST(supports_every_rounding_mode) {
  const Floats values{0.5, 1.5, -0.5, -1.5, 1.25, -1.25};
  Harness harness("quanttess scale=1", tensor_caps("6", "float32"));
  for (const auto& [rounding, expected] : {std::pair("even", Codes{0, 2, 0, -2, 1, -1}),
                                           {"AWAY", {1, 2, -1, -2, 1, -1}},
                                           {"Zero", {0, 1, 0, -1, 1, -1}},
                                           {" up ", {1, 2, 0, -1, 2, -1}},
                                           {"down", {0, 1, -1, -2, 1, -2}}}) {
    harness.set("rounding", rounding);
    expect_values(harness.convert<int8_t>(values), expected, 0, rounding);
  }
}

TEST(multiplier_multiplies_and_the_caps_carry_its_scale) {
  Harness harness("quanttess multiplier=4 zero-point=-3", tensor_caps("3", "float32"));
  expect_values(harness.convert<int8_t>(Floats{1, -2.5, NAN}), {1, -13, -3});
  harness.expect_fields("media=other/tensors types=int8 scale=0.25 zero-point=-3 layout=");
}

TEST(quantises_each_channel_along_a_letter_or_a_number) {
  for (const std::string axis : {"", "channel-axis=c", "channel-axis=3", "channel-axis=-1"}) {
    Harness harness(
        "quanttess type=UINT8 channel-scales=\"[1, 0.5]\" channel-zero-points=0,10 "
        "layout=nchw " +
            axis,
        tensor_caps("2:2:1:1", "float32"));
    expect_values(harness.convert(Floats{1, 2, 3, 4}), {1, 3, 14, 18}, 0, axis);
    harness.expect_fields(
        "dimensions=2:1:2:1 layout=NCHW scale=1:0.5 zero-point=0:10 channel-axis=1");
  }
}

TEST(tiles_the_mla_example_with_clipped_edges) {
  Harness harness("quanttess layout=mla:2x2x1", tensor_caps("1:3:3:1", "int8"));
  expect_values(
      harness.convert(Bytes{1, 2, 3, 4, 5, 6, 7, 8, 9}),
      from_hex("01020405 00000000 00000000 00000000 03060000 00000000 00000000 00000000"
               "07080000 00000000 00000000 00000000 09000000 00000000 00000000 00000000"));
  harness.expect_fields("media=other/x-tiled-tensors dimensions=1:3:3:1 layout=mla:2x2x1 scale=");
}

TEST(splits_the_mla_example_into_byte_planes) {
  Harness harness("quanttess layout=mla:1x2x2", tensor_caps("2:2:1:1", "int16"));
  expect_values(harness.convert(std::vector<uint16_t>{0x1122, 0x3344, 0x5566, 0x7788}),
                from_hex("22441133 66885577 00000000 00000000"));
}

TEST(pads_blocks_with_pad_value) {
  Harness harness("quanttess scale=0.5 zero-point=1 layout=NCHW4c",
                  tensor_caps("3:1:1:1", "float32"));
  expect_values(harness.convert<int8_t>(Floats{1, 2, 3}), {3, 5, 7, 1});
  harness.set("pad-value", "-2");
  expect_values(harness.convert<int8_t>(Floats{1, 2, 3}), {3, 5, 7, -3});
}

TEST(flat_labels_tiles_as_bytes) {
  Harness harness("quanttess layout=mla:2x2x1 flat=true", tensor_caps("1:3:3:1", "int8"),
                  "other/tensors,dimensions=64:1:1:1,types=uint8");
  EXPECT(harness.convert(ramp(9)).at(16) == 2);
  harness.expect_fields("media=other/tensors layout=");
}

TEST(video_is_rgb_and_lossless_by_default) {
  Harness harness("quanttess", video_caps("BGRx", 2, 1));
  expect_values(harness.convert<int8_t>(Bytes{0, 128, 255, 9, 1, 2, 3, 9}),
                {127, 0, -128, -125, -126, -127});
  harness.expect_fields("dimensions=3:2:1:1 layout=NHWC zero-point=-128 channel-order=rgb");
}

TEST(requantises_an_input_that_has_a_scale) {
  Harness harness("quanttess scale=1", tensor_caps("3", "uint8", ",scale=0.5,zero-point=100"));
  expect_values(harness.convert<int8_t>(Bytes{100, 110, 0}), {0, 5, -50});
}

TEST(input_layout_names_the_axes) {
  Harness harness("quanttess input-layout=NCHW layout=NHWC", tensor_caps("3:1:2:1", "uint8"));
  expect_values(harness.convert(ramp(6)), {0, 3, 1, 4, 2, 5});
}

TEST(follows_strides_that_change_without_new_caps) {
  Harness harness("quanttess type=uint8", video_caps("GRAY8", 2, 2));
  for (const uint8_t stride : {4, 2, 7, 4}) {
    const auto frame = harness.convert(
        with_video_meta(make_buffer(ramp(16)), GST_VIDEO_FORMAT_GRAY8, 2, 2, {{1, stride}}));
    expect_values(read_as(frame), {1, 2, uint8_t(stride + 1), uint8_t(stride + 2)});
  }
  EXPECT(harness.take_events(GST_EVENT_CAPS).size() == 1);
}

TEST(reads_a_tensor_that_a_parser_split_across_memories) {
  Harness harness("quanttess", tensor_caps("5", "uint8"));
  expect_values(read_as(harness.convert(join(make_buffer(ramp(2)), make_buffer(ramp(3))))),
                {0, 1, 0, 1, 2});
}

TEST(threads_give_the_same_bytes) {
  const std::string caps = video_caps("RGB", 1920, 1080);
  const Bytes frame = noise(frame_bytes(caps));
  const std::string launch = "quanttess type=bfloat16 layout=mla:32x128x3 n-threads=";
  const Bytes expected = Harness(launch + "1", caps).convert(frame);
  for (const char* threads : {"0", "3"}) {
    EXPECT(Harness(launch + threads, caps).convert(frame) == expected, threads);
  }
}

}  // namespace tessera::test
