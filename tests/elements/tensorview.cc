#include "elements/harness.h"
#include "tessera/tensor/shape.h"

using namespace tessera;
using namespace test;

namespace {

struct Drawing {
  int64_t width;
  int64_t height;
  Bytes rgb;

  template <typename T>
  Drawing(const std::string& launch, const std::string& caps, const std::vector<T>& values) {
    Harness harness(launch, caps);
    rgb = harness.convert(values);
    harness.expect_fields("media=video/x-raw format=RGB");
    width = text::parse_integer(harness.field("width"), "width");
    height = text::parse_integer(harness.field("height"), "height");
  }

  Bytes at(int64_t x, int64_t y) const {
    const auto pixel = rgb.begin() + y * round_up(3 * width, 4) + 3 * x;
    return {pixel, pixel + 3};
  }

  int64_t bar(int64_t x, int color) const {
    int64_t length = 0;
    for (int64_t y = 0; y < height; ++y) length += static_cast<int>(at(x, y)[color] > 128);
    return length;
  }
};

}  // namespace

TEST(tensorview_inverts_preproc) {
  const Bytes frame = noise(40 * 6 * 3);
  for (const auto& [settings, tolerance] : {
           std::pair{"", 0},
           {"type=int8 layout=mla:4x16x3", 0},
           {"layout=NCHW channel-order=bgr pixel-max=255", 0},
           {"type=bfloat16 layout=mla-cblock:2x7x3", 1},
           {"type=int8 scale=0.021 layout=NCHW16c channel-order=bgr mean=0.406,0.456,0.485 "
            "std=0.225,0.224,0.229",
            1},
           {"type=mxfp8e4m3 layout=NHWC32c", 32},
       }) {
    const Drawing drawing(text::concat("preproc ", settings, " ! tensorview"),
                          video_caps("RGB", 40, 6), frame);
    expect_values(drawing.rgb, frame, tolerance, settings);
  }
}

TEST(properties_replace_missing_caps_fields) {
  const Drawing drawing(
      "tensorview input-layout=NCHW scale=0.01 channel-order=bgr mean=0.2 std=0.4",
      tensor_caps("2:1:3:1", "int8"), std::vector<int8_t>{-50, 0, 0, 0, 100, 0});
  expect_values(drawing.at(0, 0), {153, 51, 0});
  expect_values(drawing.at(1, 0), {51, 51, 51});
}

TEST(unlabelled_values_are_stretched_unless_they_look_like_pixels) {
  const std::string caps = tensor_caps("1:2:2", "float32");
  const Drawing wide("tensorview", caps, Floats{-10, 0, 40, NAN});
  expect_values(wide.at(0, 0), {0, 0, 0});
  expect_values(wide.at(1, 0), {51, 51, 51});
  expect_values(wide.at(0, 1), {255, 255, 255});
  expect_values(wide.at(1, 1), {255, 0, 255});
  expect_values(Drawing("tensorview", caps, Floats{0.2, 0.2, 0.4, 0.4}).at(0, 0), {51, 51, 51});
  expect_values(Drawing("tensorview", tensor_caps("3:2:1", "uint8"), ramp(6)).at(1, 0), {3, 4, 5});
}

TEST(batches_and_many_channels_are_a_grid) {
  const Drawing channels("tensorview", tensor_caps("4:3:3:1", "uint8"), ramp(36));
  EXPECT(channels.width == 8 && channels.height == 8);
  expect_values(channels.at(1, 0), {4, 4, 4});
  expect_values(channels.at(5, 0), {1, 1, 1});
  expect_values(channels.at(7, 7), {35, 35, 35});
  const Drawing images("tensorview", tensor_caps("3:2:2:2", "uint8"), ramp(24));
  EXPECT(images.width == 6 && images.height == 2);
  expect_values(images.at(4, 0), {12, 13, 14});
}

TEST(a_matrix_is_one_grey_picture) {
  const Drawing drawing("tensorview", tensor_caps("100:6:1", "uint8"), ramp(600));
  EXPECT(drawing.width == 100 && drawing.height == 6);
  expect_values(drawing.at(2, 1), {102, 102, 102});
}

TEST(a_histogram_is_a_plot_in_the_colours_of_its_channels) {
  const Bytes frame{0, 70, 255, 0, 70, 255, 0, 130, 255, 0, 130, 255};
  const Drawing plot("histogram bins=4 ! tensorview", video_caps("RGB", 4, 1), frame);
  EXPECT(plot.width == 512 && plot.height == 256);
  EXPECT(plot.bar(60, 0) == 256 && plot.bar(60, 1) == 0 && plot.bar(60, 2) == 0);
  EXPECT(plot.bar(190, 1) == 128 && plot.bar(320, 1) == 128 && plot.bar(450, 2) == 256);
}

TEST(a_plot_loses_no_peak_among_many_bars) {
  Floats scores(5000);
  scores[2503] = 7;
  EXPECT(Drawing("tensorview", tensor_caps("5000:1", "float32"), scores).bar(256, 0) == 256);
}

TEST(one_of_several_tensors_is_picked_by_name_or_number) {
  const std::string caps = tensor_caps("1:2:2,1:3:2", "uint8,uint8", ",names=(string)\"a,b\"");
  EXPECT(Drawing("tensorview", caps, ramp(10)).width == 2);
  expect_values(Drawing("tensorview tensor=b", caps, ramp(10)).at(2, 1), {9, 9, 9});
  EXPECT(Drawing("tensorview tensor=1", caps, ramp(10)).width == 3);
  Harness("tensorview tensor=c", caps).expect_rejection(make_buffer(ramp(10)), {"'c'", "a, b"});
}

TEST(negotiates_a_display_format) {
  const std::string caps = tensor_caps("3:2:2", "uint8");
  expect_values(Harness("tensorview", caps, "video/x-raw,format=BGRA").convert(ramp(12)),
                {2, 1, 0, 255, 5, 4, 3, 255, 8, 7, 6, 255, 11, 10, 9, 255});
  const Bytes white =
      Harness("tensorview", caps, "video/x-raw,format=YUY2").convert(Bytes(12, 255));
  expect_values(white, {235, 128, 235, 128, 235, 128, 235, 128}, 1);
}

TEST(rejects_unsupported_tensors) {
  Harness("tensorview", tensor_caps("1:20000:2", "uint8"))
      .expect_rejection(make_buffer(Bytes(40000)), {"20000x2", "16384"});
  Harness("tensorview mean=1,2", tensor_caps("3:2:2", "uint8"))
      .expect_rejection(make_buffer(ramp(12)), {"mean has 2 values"});
}

TEST(exact_tensor_name_wins) {
  const std::string caps = tensor_caps("1:1:2:1,1:1:3:1,1:1:4:1", "uint8,uint8,uint8",
                                       ",channel-order=gray,names=\"scores%20,scores,0\"");
  for (const auto& [name, height] :
       {std::pair("scores ", "2"), {"scores", "3"}, {" scores", "3"}, {"0", "4"}}) {
    Harness harness("tensorview", caps);
    harness.set("tensor", name);
    harness.convert(ramp(9));
    EXPECT(harness.field("height") == height, '\'', name, "': ", harness.field("height"));
  }
}
