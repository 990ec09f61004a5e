// Shapes, types, layouts, specs and frames.
#include <fstream>

#include "support/suite.h"
#include "tessera/tensor/frame.h"
#include "tessera/tensor/view.h"

using namespace tessera;
using test::expect_error;

TEST(rejects_invalid_shapes) {
  expect_error("rank 9", [] { Shape({1, 1, 1, 1, 1, 1, 1, 1, 1}); });
  expect_error("dimension of 0", [] { Shape({3, 0}); });
  expect_error("overflows", [] { Shape({1LL << 40, 1LL << 40}); });
  EXPECT(Shape({1, 4, 3}).with_rank(2) == Shape({4, 3}));
  EXPECT(Shape({4, 3}).with_rank(4) == Shape({1, 1, 4, 3}));
}

TEST(indices_come_in_row_major_order) {
  int64_t position = 0;
  for (const Index& index : IndexEnumerator({2, 3})) EXPECT(index[0] * 3 + index[1] == position++);
  EXPECT(position == 6);
}

TEST(every_type_is_found_by_its_name) {
  for (const TypeInfo& info : all_types()) EXPECT(&type_info(parse_type(info.name)) == &info);
  EXPECT(parse_type(" Float32\r\n") == Type::float32);
  expect_error("'int7'", [] { parse_type("int7"); });
  EXPECT(type_info(Type::int4).bytes(5) == 3);
  EXPECT(type_info(Type::mxfp6e2m3).bytes(64) == 50);
}

TEST(layouts_have_one_spelling) {
  for (const auto& [typed, spelled] : {std::pair{"nhwc", "NHWC"},
                                       {" nChw16c ", "NCHW16c"},
                                       {"NHW16WC", "NHW16wC"},
                                       {"Tenstorrent", "tenstorrent"},
                                       {"MLA: 32X128x3", "mla:32x128x3"},
                                       {"mla-cblock:2x1x80x64", "mla-cblock:2x1x80x64"}}) {
    EXPECT(Layout::parse(typed).to_string() == spelled, typed);
  }
  for (const char* bad : {"", "NHHC", "N16cHWC", "NCHW0c", "NCHW16", "mla", "mla:1x2", "mla:1x-2x3",
                          "mla:1xax3", "ABCDEFGHI", "NH WC", "NCHW99999999999999999999c"}) {
    expect_error("layout", [&] { Layout::parse(bad); });
  }
}

TEST(padding_counts_towards_the_size_limit) {
  expect_error("2 GiB", [] {
    TensorSpec{{1, 1, 16384, 16384}, Type::int8, Layout::parse("NCHW16c")}.requirements();
  });
  expect_error("NHWC32c", [] { TensorSpec{{4, 3}, Type::mxfp4}.requirements(); });
  expect_error("dense or blocked", [] {
    TensorSpec{{4, 32}, Type::mxfp4, Layout::parse("mla:1x1x32")}.requirements();
  });
}

TEST(sizes_match_real_models) {
  const std::string path = test::get_test_data_path("mla/sizes.csv");
  std::ifstream file(path);
  std::string line;
  std::getline(file, line);
  int rows = 0;
  for (; std::getline(file, line); ++rows) {
    const auto fields = text::split(line, ",");
    const TensorSpec spec{Shape(text::parse_integers(fields[0], "shape", 'x')),
                          parse_type(fields[2]), Layout::parse(fields[1])};
    EXPECT(text::to_string(spec.requirements().bytes) == fields[3], line);
  }
  EXPECT(rows > 0);
}

TEST(views_reject_short_memory) {
  std::array<std::byte, 10> memory{};
  const TensorSpec spec{{11}, Type::uint8};
  expect_error("takes 11 bytes", [&] { TensorView(spec, memory); });

  const FrameSpec frame{&pixel_format("GRAY8"), 5, 2};
  const std::array<FrameView::Plane, 1> tight{{{memory, 5}}};
  const std::array<FrameView::Plane, 1> padded{{{memory, 8}}};
  EXPECT(FrameView(frame, tight).row(0, 1) == &memory[5]);
  expect_error("takes 13 bytes", [&] { FrameView(frame, padded); });
}

TEST(parses_lists_with_spaces_and_brackets) {
  EXPECT(text::parse_reals("[0.5, +1e2 ,3]", "mean") == std::vector({0.5, 100.0, 3.0}));
  expect_error("mean: '0;5'", [] { text::parse_reals("0;5", "mean"); });
  expect_error("mean: ''", [] { text::parse_reals("1,,2", "mean"); });
}

TEST(rockchip_planes_are_padded_to_4_pixels_and_32_channels) {
  // 13x13 pixels, merged into one axis, and 40 channels.
  const TensorSpec spec{{1, 40, 1, 169}, Type::int8, Layout::parse("NC2cHW4w16c")};
  EXPECT(spec.requirements().bytes == 172 * 64);
}
