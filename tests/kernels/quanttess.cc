// quanttess, and detessdequant as its inverse.
#include "tessera/ops/quanttess.h"

#include "cases.h"
#include "tessera/ops/detessdequant.h"
#include "tessera/tensor/frame.h"
#include "tessera/transfer/block_problem.h"

using namespace tessera;
using namespace tessera::test;
namespace quanttess = ops::quanttess;
namespace detessdequant = ops::detessdequant;

namespace {

Type pick_stored_type(Random& random) {
  for (;;) {
    const TypeInfo& info = all_types()[random.between(0, std::ssize(all_types()) - 1)];
    if (info.bits <= 32 && info.type != Type::uint32) {
      return random.one_in(3) ? random.pick({Type::int8, Type::bfloat16}) : info.type;
    }
  }
}

ops::QuantizationParams make_params(const Quantization& quantization, bool as_multipliers) {
  ops::QuantizationParams params;
  const std::vector<double> factors(quantization.scales.begin(), quantization.scales.end());
  if (quantization.per_channel()) {
    (as_multipliers ? params.channel_multipliers : params.channel_scales) = factors;
    params.channel_zero_points.assign(quantization.zero_points.begin(),
                                      quantization.zero_points.end());
    params.channel_axis = text::to_string(quantization.axis);
  } else if (quantization.has_scale()) {
    (as_multipliers ? params.multiplier : params.scale) = factors[0];
    params.zero_point = quantization.zero_point(0);
  }
  return params;
}

/// A tensor whose padding is not too much larger than its values.
bool is_small(const TensorSpec& spec) { return spec.requirements().bytes < 300'000; }

std::vector<std::byte> random_tensor(Random& random, const TensorSpec& spec, double scale) {
  if (spec.strides) return random.bytes(spec.requirements().bytes);
  return reference::write_values(spec, random.values(spec.shape.elements(), scale));
}

/// The spec of `input` once it has `type` and `layout`. `quantization` refers to the
/// axes of `input`, and holds multipliers if `multiplies`.
TensorSpec make_expected_spec(const TensorSpec& input, Type type, const Layout& layout,
                              Quantization quantization = {}, bool multiplies = false) {
  const std::vector<int64_t> order = find_axes(input.layout.axes(), layout);
  std::vector<int64_t> extents = order;
  for (int64_t& extent : extents) extent = input.shape[extent];
  if (quantization.per_channel())
    quantization.axis = std::ranges::find(order, quantization.axis) - order.begin();
  for (float& scale : quantization.scales) scale = multiplies ? 1 / scale : scale;
  return {Shape(extents), type, layout, {}, quantization};
}

void expect_equal_specs(const TensorSpec& actual, const TensorSpec& expected) {
  EXPECT(actual.shape == expected.shape && actual.type == expected.type &&
             actual.layout == expected.layout && !actual.strides,
         actual, ", not ", expected);
  const Quantization& quantization = expected.quantization;
  EXPECT(!quantization.per_channel() || actual.quantization.axis == quantization.axis, actual);
  for (size_t i = 0; i < quantization.scales.size(); ++i) {
    EXPECT(actual.quantization.scale(i) == quantization.scale(i) &&
               actual.quantization.zero_point(i) == quantization.zero_point(i),
           "channel ", i);
  }
}

quanttess::Plan make_tiling_plan(const TensorSpec& input, std::string_view layout) {
  return quanttess::Plan({input, {.layout = Layout::parse(layout)}});
}

}  // namespace

TEST(quantising_and_tiling_match_the_reference) {
  KernelCoverage coverage(transfer::get_block_kernels());
  for (int seed = 0; seed < get_case_count(1200); ++seed) {
    Random random(seed);
    const std::string axes = random.one_in(6) ? "NDHWC" : "NHWC";
    TensorSpec input{random.shape(axes.size(), random.pick({300, 5000, 40000}))};
    if (random.one_in(2)) input.type = random.one_in(8) ? Type::float64 : pick_stored_type(random);
    if (type_info(input.type).is_block_scaled()) input.type = Type::uint8;
    input.layout = Layout::parse(axes);
    input.quantization = random.quantization(input.shape, input.type);
    if (type_info(input.type).is_whole_bytes() && random.one_in(3)) {
      input.strides = random.strides(input);
    }
    const Type type = pick_stored_type(random);
    const Quantization quantization = random.quantization(input.shape, type);
    const bool multiplies = random.one_in(4);
    reference::WriteOptions write_options{multiplies ? quantization.scales : std::vector<float>()};
    if (type_info(type).is_integer() && random.one_in(3)) {
      write_options.rounding = static_cast<Rounding>(random.between(0, 4));
    }
    write_options.scale_rule = random.pick({ScaleRule::floor, ScaleRule::ceil});
    write_options.pad_value = random.pick({0.0, 0.0, -1.5});
    quanttess::Params params{
        input,
        {type, random.layout(axes, type), make_params(quantization, multiplies),
         write_options.rounding, write_options.scale_rule, write_options.pad_value}};
    params.output.check_range = false;
    const TensorSpec output =
        make_expected_spec(input, type, params.output.layout.value(), quantization, multiplies);
    if (!is_small(output)) continue;
    // These keep their codes, and so a -0 that quantising would make 0.
    if (type == Type::float4e2m1 && input.type == type && input.quantization == output.quantization)
      continue;

    const auto bytes = random_tensor(random, input, multiplies ? 4 : quantization.scale(0));
    const auto expected =
        reference::write_values(output,
                                reference::transposed(reference::read_values(input, bytes),
                                                      input.shape, find_axes(axes, output.layout)),
                                write_options);
    coverage.check_case<quanttess::Plan>(
        text::concat("seed ", seed, ", ", input, " to ", output), params, [&](const auto& plan) {
          expect_equal_specs(plan.output(), output);
          expect_equal_tensors(output, run_plan(plan, bytes), expected);
        });
  }
}

/// Any number of channels, to pixels or to planes.
static void check_channel_blocks(KernelCoverage& coverage) {
  for (int seed = 0; seed < get_case_count(400); ++seed) {
    Random random(seed);
    const int64_t channels = random.pick({random.between(14, 50), random.between(14, 300)});
    const Type type = random.pick({Type::int8, Type::uint8, Type::int16, Type::uint16,
                                   Type::float16, Type::bfloat16, Type::float8e5m2});
    const auto tile = text::concat(random.between(1, 6), 'x', random.between(1, 40), 'x',
                                   random.pick<int64_t>({channels, channels, 16, 32, 20}));
    const Layout layout =
        Layout::parse(random.pick<std::string>({"mla-cblock:" + tile, "mla-cblock:" + tile,
                                                "mla-c16:" + tile, "NCHW16c", "NHCW16c", "NHWC"}));
    const Shape nhwc{random.between(1, 2), random.between(1, 9), random.between(1, 40), channels};
    std::vector<int64_t> extents;
    for (const int64_t axis : find_axes("NHWC", layout)) extents.push_back(nhwc[axis]);
    TensorSpec input{Shape(extents), type, layout};
    if (type_info(type).is_integer()) input.quantization = {{0.37F}, {5}};
    const detessdequant::Params params{.inputs = {input},
                                       .layout = Layout::parse(random.pick({"NHWC", "NCHW"}))};
    const TensorSpec output = detessdequant::Plan(params).output();
    const auto bytes = random.bytes(input.requirements().bytes);
    const auto expected = reference::write_values(
        output, reference::transposed(reference::read_values(input, bytes), input.shape,
                                      find_axes(layout.axes(), output.layout)));
    coverage.check_case<detessdequant::Plan>(
        text::concat("seed ", seed, ", ", input), params,
        [&](const auto& plan) { expect_equal_tensors(output, run_plan(plan, bytes), expected); });
  }
}

TEST(untiling_and_dequantising_match_the_reference) {
  KernelCoverage coverage(transfer::get_block_kernels());
  for (int seed = 0; seed < get_case_count(1000); ++seed) {
    Random random(seed);
    const std::string axes = random.one_in(6) ? "NDHWC" : "NHWC";
    TensorSpec input{random.shape(axes.size(), random.pick({300, 5000, 40000})),
                     pick_stored_type(random)};
    input.layout = random.layout(axes, input.type);
    input.quantization = random.quantization(input.shape, input.type);
    if (!is_small(input)) continue;
    detessdequant::Params params{{input}};
    params.type = random.pick(
        {Type::float32, Type::float32, Type::float16, Type::bfloat16, Type::float64, input.type});
    if (type_info(*params.type).is_block_scaled()) params.type.reset();
    std::string names = input.layout.axes().empty() ? axes : input.layout.axes();
    if (random.one_in(2)) params.layout = Layout::parse(axes);
    if (random.one_in(4)) params.layout = Layout::parse("NC" + axes.substr(1, axes.size() - 2));
    const TensorSpec output = detessdequant::Plan(params).output();

    const auto bytes = random.bytes(input.requirements().bytes);
    const auto order = find_axes(names, output.layout);
    const auto expected =
        output.type == input.type
            ? reference::write_codes(
                  output,
                  reference::transposed(reference::read_codes(input, bytes), input.shape, order))
            : reference::write_values(
                  output,
                  reference::transposed(reference::read_values(input, bytes), input.shape, order));
    coverage.check_case<detessdequant::Plan>(
        text::concat("seed ", seed, ", ", input, " to ", output), params,
        [&](const auto& plan) { expect_equal_tensors(output, run_plan(plan, bytes), expected); });
  }
  check_channel_blocks(coverage);
  coverage.expect_complete();
}

TEST(tiling_then_untiling_is_the_identity_in_any_number_of_parts) {
  for (const auto& [type, layout] : {std::pair{Type::int8, "mla:640x13x3"},
                                     {Type::bfloat16, "mla-cblock:7x9x20"},
                                     {Type::float32, "NCHW16c"},
                                     {Type::int4, "NCHW8c"},
                                     {Type::int16, "tenstorrent"}}) {
    Random random(1);
    const int64_t channels = 32 * 20 / type_info(type).bits + 1;
    const TensorSpec dense{{2, 202, 191, channels}, type, Layout::parse("NHWC")};
    const auto bytes = random.bytes(dense.requirements().bytes);
    const int parts = static_cast<int>(random.between(2, 5));
    const quanttess::Plan tile({dense, {type, Layout::parse(layout)}, parts});
    const detessdequant::Plan untile({{tile.output()}, type, dense.layout, {}, parts});
    EXPECT(tile.parts() > 1 && untile.parts() > 1, layout);
    EXPECT(run_plan(untile, run_plan(tile, bytes)) == bytes, layout);
  }
}

// These are converted in place, with no scratch: runs of every length about a vector's, blocks of
// 16 channels, and tensors large enough to be prefetched.
TEST(contiguous_runs_and_channel_blocks_match_the_reference) {
  std::vector<std::pair<Shape, std::string>> cases{{{1, 130, 127, 128}, "mla-cblock:9x5x128"}};
  for (int64_t width = 15; width <= 66; ++width) {
    cases.push_back({{1, 5, 3 * width + 1, 1}, text::concat("mla:2x", width, "x1")});
  }
  for (const int64_t channels : {32, 48, 64, 80, 255}) {
    for (const char* layout : {"NCHW16c", "NHCW16c", "mla:3x9x16", "mla-cblock:4x1x80"}) {
      cases.push_back({{1, 7, 37, channels}, layout});
    }
  }
  Random random(1);
  for (const auto& [shape, layout] : cases) {
    const TensorSpec dense{shape, Type::float32, Layout::parse("NHWC")};
    const Type type = shape.elements() > 100'000
                          ? Type::int8
                          : random.pick({Type::int8, Type::uint8, Type::int16, Type::int32,
                                         Type::float16, Type::float8e4m3fn});
    const quanttess::Params params{
        dense, {type, Layout::parse(layout), make_params(random.quantization({1}, type), false)}};
    const TensorSpec tiled = quanttess::Plan(params).output();
    const auto bytes = random_tensor(random, dense, tiled.quantization.scale(0));
    const std::vector<int64_t> order = find_axes("NHWC", tiled.layout);
    const auto tiles = reference::write_values(
        tiled, reference::transposed(reference::read_values(dense, bytes), shape, order));
    const auto values = reference::write_values(
        dense, reference::transposed(reference::read_values(tiled, tiles), tiled.shape,
                                     find_axes(tiled.axis_names(), dense.layout)));
    for_each_target(text::concat(tiled), [&] {
      expect_equal_tensors(tiled, run_plan(quanttess::Plan(params), bytes), tiles);
      expect_equal_tensors(dense, run_plan(detessdequant::Plan({{tiled}, {}, dense.layout}), tiles),
                           values);
    });
  }
}

TEST(strided_bytes_are_dequantised_to_planes) {
  // The channels are what is contiguous, though the spec may not name them last.
  for (const auto& [shape, layout, strides] :
       {std::tuple{Shape{1, 3, 45, 21}, "NHWC", Strides{{0, 1200, 24, 1}}},
        {Shape{1, 20, 45, 3}, "NCHW", Strides{{0, 1, 60, 20}}},
        {Shape{1, 33, 2, 70}, "NCHW", Strides{{0, 1, 40, -80}, 69 * 80}}}) {
    const TensorSpec input{shape, Type::uint8, Layout::parse(layout), strides, {{0.37F}, {5}}};
    const detessdequant::Params params{.inputs = {input}, .layout = Layout::parse("NCHW")};
    const TensorSpec output = detessdequant::Plan(params).output();
    const auto bytes = Random(0).bytes(input.requirements().bytes);
    const auto expected = reference::write_values(
        output, reference::transposed(reference::read_values(input, bytes), shape,
                                      find_axes(layout, output.layout)));
    for_each_target(text::concat(input), [&] {
      expect_equal_tensors(output, run_plan(detessdequant::Plan(params), bytes), expected);
    });
  }
}

TEST(matches_the_documented_mla_examples) {
  const auto tiles = run_plan(make_tiling_plan({{1, 3, 3, 1}, Type::int8}, "mla:2x2x1"),
                              to_bytes<int8_t>({1, 2, 3, 4, 5, 6, 7, 8, 9}));
  std::vector<int8_t> expected(64);
  for (const auto& [at, value] :
       {std::pair{0, 1}, {1, 2}, {2, 4}, {3, 5}, {16, 3}, {17, 6}, {32, 7}, {33, 8}, {48, 9}}) {
    expected[at] = static_cast<int8_t>(value);
  }
  EXPECT(tiles == to_bytes(expected));

  EXPECT(
      run_plan(make_tiling_plan({{1, 1, 2, 2}, Type::uint16}, "mla:1x2x2"),
               to_bytes<uint16_t>({0x1122, 0x3344, 0x5566, 0x7788})) ==
      to_bytes<uint8_t>({0x22, 0x44, 0x11, 0x33, 0x66, 0x88, 0x55, 0x77, 0, 0, 0, 0, 0, 0, 0, 0}));
}

TEST(tenstorrent_tiles_follow_the_vendors_formula) {
  const TensorSpec input{{3, 40, 70}, Type::uint8};
  const auto bytes = Random(1).bytes(input.shape.elements());
  const auto tiles = run_plan(make_tiling_plan(input, "tenstorrent"), bytes);
  size_t i = 0;
  for (const Index& index : IndexEnumerator(input.shape)) {
    const auto [b, y, x] = std::tuple(index[0], index[1], index[2]);
    EXPECT(bytes[i++] == tiles[((b * 2 + y / 32) * 3 + x / 32) * 1024 + y % 32 / 16 * 512 +
                               x % 32 / 16 * 256 + y % 16 * 16 + x % 16]);
  }
}

TEST(packed_video_is_a_lossless_tensor) {
  for (const PixelFormat& format : all_pixel_formats()) {
    if (!format.is_tensor() || format.depth > 8) continue;
    const FrameSpec frame{&format, 75, 9, Rect{1, 2, 71, 6}};
    const TensorSpec input = frame.as_tensor(308);
    const auto bytes = Random(2).bytes(input.requirements().bytes);
    std::vector<int8_t> expected;
    for (const Index& at : IndexEnumerator(input.shape)) {
      const size_t byte = input.shape[3] == 1 ? 0 : format.name.find("RGB"[at[3]]);
      const size_t pixel = input.shape[3] == 1 ? 1 : format.name.size();
      const int level = std::to_integer<int>(bytes[(at[1] + 2) * 308 + (at[2] + 1) * pixel + byte]);
      expected.push_back(static_cast<int8_t>(level - 128));
    }
    for_each_target(std::string(format.name), [&] {
      EXPECT(run_plan(quanttess::Plan({input}), bytes) == to_bytes(expected));
    });
  }
}

TEST(plan_reports_its_specs_and_geometry) {
  const quanttess::Plan plan({{{1, 70, 300, 3}},
                              {.layout = Layout::parse("mla:32x128x3"),
                               .quantization = {.multiplier = 255, .zero_point = -128}}});
  EXPECT(plan.input_count() == 1 && plan.output_count() == 1 && plan.elements() == 63000);
  EXPECT(plan.input_requirements().bytes == 252000 && plan.input_strides().bytes[1] == 3600);
  EXPECT(plan.output().quantization == (Quantization{{1.0F / 255}, {-128}}));
  EXPECT(plan.geometry().mla->tile_count == (std::array<int64_t, 4>{1, 3, 3, 1}));
  EXPECT(run_plan(ops::quant::Plan({{{2}}, Type::int8, plan.quantization().params().quantization}),
                  to_bytes<float>({0, 1})) == to_bytes<int8_t>({-128, 127}));
}

TEST(bad_settings_name_their_cause) {
  const auto plan = [](const TensorSpec& input, const ops::OutputParams& output) {
    return [=] { quanttess::Plan({input, output}); };
  };
  const TensorSpec floats{{1, 4, 4, 3}};
  expect_error("set scale", plan(floats, {}));
  expect_error("scale -1", plan(floats, {.quantization = {.scale = -1}}));
  expect_error("only one", plan(floats, {.quantization = {.scale = 1, .multiplier = 1}}));
  expect_error("zero-point 128", plan(floats, {.quantization = {.scale = 1, .zero_point = 128}}));
  expect_error("2 values for the 3", plan(floats, {.quantization = {.channel_scales = {1, 2}}}));
  expect_error("takes no scale", plan(floats, {Type::float16, {}, {.scale = 2}}));
  expect_error("input-layout", plan(floats, {Type::float32, Layout::parse("HW")}));
  expect_error("not converted", plan({{4}, Type::int64}, {Type::float32}));
  expect_error("mean=0.5 std=0.5",
               plan(FrameSpec{&pixel_format("RGB"), 4, 4}.as_tensor(12),
                    {Type::uint8, {}, {.scale = 0.0078125, .zero_point = 128}}));
  expect_error("no known scale", [] { detessdequant::Plan({{{{4}, Type::int8}}}); });
}
