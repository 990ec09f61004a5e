// Every code, every tie and every special block of the number formats.
#include <cfenv>

#include "cases.h"
#include "tessera/ops/quant.h"

using namespace tessera;
using namespace tessera::test;
namespace quant = ops::quant;

namespace {

/// Checks float32 `values` against the reference, there and back.
void check(std::vector<double> values, Type type, const Quantization& quantization = {},
           const reference::WriteOptions& write_options = {}) {
  values.resize(round_up(std::ssize(values), 32));
  const TensorSpec floats{{std::ssize(values)}};
  const TensorSpec stored{floats.shape, type, {}, {}, quantization};
  const auto input = reference::write_values(floats, values);
  const auto codes =
      reference::write_values(stored, reference::read_values(floats, input), write_options);
  const auto decoded = reference::write_values(floats, reference::read_values(stored, codes));
  for_each_target(text::concat(type, " with scale ", quantization.scale(0)), [&] {
    const quant::Plan there(
        {floats, type, quantization, {}, write_options.rounding, write_options.scale_rule});
    expect_equal_tensors(stored, run_plan(there, input), codes);
    expect_equal_tensors(floats, run_plan(quant::Plan({stored, Type::float32}), codes), decoded);
  });
}

void add_with_neighbors(std::vector<double>& values, double value, int neighbor_count) {
  auto below = static_cast<float>(value);
  float above = below;
  values.push_back(below);
  for (int i = 0; i < neighbor_count; ++i) {
    values.push_back(below = std::nextafter(below, -INFINITY));
    values.push_back(above = std::nextafter(above, INFINITY));
  }
}

/// The value of every code, and the midpoint between it and the next.
std::vector<double> codes_and_midpoints(Type type) {
  std::vector<double> values;
  const uint64_t count = uint64_t{1} << type_info(type).bits;
  for (uint64_t code = 0; code < count; ++code) {
    const double value = reference::decode(code, type);
    const double next = reference::decode((code + 1) % count, type);
    values.push_back(value);
    if (std::isfinite(value + next)) add_with_neighbors(values, (value + next) / 2, 1);
  }
  return values;
}

}  // namespace

TEST(every_code_and_midpoint_of_each_type) {
  for (const TypeInfo& info : all_types()) {
    if (info.bits > 16 || info.is_block_scaled()) continue;
    std::vector<double> values = codes_and_midpoints(info.type);
    for (const double beyond : {65520.0, 0x1.FFp127, 1e-45, 1e30, double{INFINITY}}) {
      add_with_neighbors(values, beyond, 1);
      add_with_neighbors(values, -beyond, 1);
    }
    check(values, info.type);
  }
}

TEST(every_code_and_midpoint_in_a_block) {
  for (const TypeInfo& info : all_types()) {
    if (!info.is_block_scaled()) continue;
    std::vector<double> values;
    for (const double value : codes_and_midpoints(info.type)) {
      if (!std::isfinite(value)) continue;
      // The largest value fixes the block's scale.
      if (values.size() % 32 == 0) values.push_back(info.largest * 8);
      values.push_back(value * 8);
    }
    check(values, info.type);
  }
}

TEST(zero_subnormal_huge_nan_and_infinite_blocks) {
  for (const TypeInfo& info : all_types()) {
    if (!info.is_block_scaled()) continue;
    std::vector<double> maximum{0, NAN, INFINITY, -INFINITY, 0x1p-149, 0x1.FFFFFEp127};
    for (const int exponent : {-140, -128, -127, -126, -125, -112, 0, 100, 127}) {
      add_with_neighbors(maximum, std::ldexp(1, exponent), 1);
      add_with_neighbors(maximum, std::ldexp(info.largest, exponent - std::ilogb(info.largest)), 1);
    }
    Random random(3);
    std::vector<double> values;
    for (const double value : maximum) {
      for (int i = 0; i < 31; ++i)
        values.push_back(std::isfinite(value) ? value * random.real(-1, 1) : 1);
      values.insert(values.end() - random.between(0, 31), value);
    }
    for (const ScaleRule rule : {ScaleRule::floor, ScaleRule::ceil}) {
      check(values, info.type, {}, {.scale_rule = rule});
    }
  }
}

// Quantising multiplies where that rounds as division does.
TEST(ties_round_as_division_does_at_any_scale) {
  Random random(4);
  for (int i = 0; i < get_case_count(150); ++i) {
    const auto scale =
        static_cast<float>(std::exp2(random.real(-12, 4)) * (i % 10 == 0 ? 1e-25 : 1));
    std::vector<double> values{INFINITY, -INFINITY, NAN, 3e38, -3e38};
    for (int code = -260; code < 260; ++code) add_with_neighbors(values, (code + 0.5) * scale, 5);
    check(values, Type::int8, {{scale}, {i % 2 == 0 ? -128 : 127}});
    for (int k = 0; k < 300; ++k)
      add_with_neighbors(values, (random.between(-70000, 70000) + 0.5) * scale, 3);
    check(values, Type::int16, {{scale}, {i % 2 == 0 ? -32768 : 32767}});
  }
}

// A search found these, for which a sum of two products gives a wrong code next to some tie.
TEST(scales_that_no_product_can_replace_are_divided_by) {
  for (const auto& [type, scale] : {std::pair{Type::uint8, 0x1.23FFFEp-7F},
                                    {Type::uint8, 0x1.71FFFEp-7F},
                                    {Type::uint8, 0x1.8FFFFCp-7F},
                                    {Type::uint16, 0x1.40B1FEp-7F}}) {
    std::vector<double> values;
    for (int code = 0; code < type_info(type).largest; ++code)
      add_with_neighbors(values, (code + 0.5) * scale, 2);
    check(values, type, {{scale}});
  }
}

TEST(scaled_small_floats_round_as_division_does) {
  Random random(5);
  for (int i = 0; i < get_case_count(30); ++i) {
    const auto scale = static_cast<float>(std::exp2(random.real(-12, 4)));
    std::vector<double> values{INFINITY, -INFINITY, NAN, 3e38, -3e38, -0.0, -1e-45};
    for (int exponent = -22; exponent < 13; ++exponent) {
      for (int tie = 16; tie < 32; ++tie)
        add_with_neighbors(values, std::ldexp(i % 2 == 0 ? tie : -tie, exponent) * scale, 2);
    }
    for (const Type type : {Type::float8e4m3fn, Type::float8e5m2, Type::float4e2m1})
      check(values, type, {{scale}});
  }
}

TEST(every_rounding_at_the_edges_of_each_integer_type) {
  std::vector<double> values;
  for (const double value : {0.0, 0.5, 1.0, 1.5, 2.5, 127.5, 32767.5, 0x1p23, 0x1p31, 0x1p32}) {
    add_with_neighbors(values, value, 2);
    add_with_neighbors(values, -value, 2);
  }
  for (const Type type : {Type::uint4, Type::int8, Type::uint16, Type::int32}) {
    for (const double zero_point : {type_info(type).lowest, 1.0, type_info(type).largest}) {
      for (int rounding = 0; rounding < 5; ++rounding) {
        check(values, type, {{1}, {static_cast<int32_t>(zero_point)}},
              {.rounding = static_cast<Rounding>(rounding)});
      }
    }
  }
}

TEST(float4_keeps_a_negative_zero_in_a_cast_and_not_when_quantised) {
  const auto zeros = to_bytes<float>({-0.0F, -0.1F});
  for_each_target("float4e2m1", [&] {
    EXPECT(run_plan(quant::Plan({{{2}}, Type::float4e2m1}), zeros) == to_bytes<uint8_t>({0x88}));
    EXPECT(run_plan(quant::Plan({{{2}}, Type::float4e2m1, {{2}}}), zeros) ==
           to_bytes<uint8_t>({0x80}));
  });
}

TEST(float64_is_rounded_once) {
  const auto just_above_a_tie = to_bytes<double>({1 + 0x1p-11 + 0x1p-40});
  for_each_target("float16", [&] {
    EXPECT(run_plan(quant::Plan({{{1}, Type::float64}, Type::float16}), just_above_a_tie) ==
           to_bytes<uint16_t>({0x3C01}));
  });
}

TEST(the_callers_rounding_mode_does_not_matter) {
  const quant::Plan plan({{{2}}, Type::int8, {{1}}});
  std::fesetround(FE_UPWARD);
  const auto codes = run_plan(plan, to_bytes<float>({0.25, 2.5}));
  EXPECT(std::fegetround() == FE_UPWARD);
  std::fesetround(FE_TONEAREST);
  EXPECT(codes == to_bytes<int8_t>({0, 2}));
}
