#include "tessera/ops/permute.h"

#include "cases.h"
#include "tessera/transfer/copy_planner.h"

using namespace tessera;
using namespace tessera::test;
namespace permute = ops::permute;

namespace {

KernelCoverage& get_copy_coverage() {
  static KernelCoverage coverage(transfer::get_copy_kernels());
  return coverage;
}

void check_permutation(const permute::Params& params, uint64_t seed) {
  const TensorSpec& input = params.input;
  const TensorSpec output = permute::Plan(params).output();
  const auto bytes = Random(seed).bytes(input.requirements().bytes);
  const auto expected = reference::write_codes(
      output,
      reference::transposed(reference::read_codes(input, bytes), input.shape, params.permutation),
      {.pad_value = params.pad_value});
  get_copy_coverage().check_case<permute::Plan>(
      text::concat("seed ", seed, ", ", input, " by ", text::join(params.permutation, ",")), params,
      [&](const auto& plan) { EXPECT(run_plan(plan, bytes) == expected, output); });
}

}  // namespace

TEST(any_permutation_matches_the_reference) {
  for (int seed = 0; seed < get_case_count(1500); ++seed) {
    Random random(seed);
    const size_t rank = random.pick({random.between(1, 8), random.between(2, 4)});
    TensorSpec input{random.shape(rank, random.pick({300, 5000, 60000})),
                     random.pick({Type::uint8, Type::int8, Type::float16, Type::uint32,
                                  Type::float32, Type::int64, Type::float64})};
    if (random.one_in(4)) input.strides = random.strides(input);
    permute::Params params{input, random.permutation(rank)};
    if (rank == 4 && random.one_in(2)) {
      params.layout = random.layout("NHWC", input.type);
      params.pad_value = random.pick({0, 7});
      if (permute::Plan(params).output_requirements().bytes > 500'000) continue;
    }
    check_permutation(params, seed);
  }
  get_copy_coverage().expect_complete();
}

TEST(transposes_of_every_small_size_stay_inside_their_memory) {
  for (const Type type : {Type::uint8, Type::uint16, Type::float32}) {
    for (int64_t columns = 2; columns < 20; ++columns) {
      check_permutation({{{67, columns}, type}, {1, 0}}, columns);
      check_permutation({{{columns, 67}, type}, {1, 0}}, columns);
    }
  }
}

TEST(pixels_of_every_small_size_are_transposed) {
  for (int64_t bytes = 1; bytes <= 17; ++bytes) {
    check_permutation({{{37, 70, bytes}, Type::uint8}, {1, 0, 2}}, bytes);
    check_permutation({{{5, 3, 7, 2, bytes}, Type::uint8}, {3, 1, 2, 0, 4}}, bytes);
  }
}

TEST(rows_a_whole_number_of_pages_apart_are_transposed) {
  for (const Type type : {Type::uint8, Type::uint16, Type::float32, Type::float64}) {
    check_permutation({{{85, 4096}, type}, {1, 0}}, 0);
    check_permutation({{{4096, 85}, type}, {1, 0}}, 0);
  }
}

// From 1 MiB, blocks take another order and other tiles, and prefetch.
TEST(large_permutations_match_the_reference) {
  check_permutation({{{613, 1031}, Type::uint8}, {1, 0}}, 0);
  check_permutation({{{470, 431, 3}, Type::uint8}, {1, 0, 2}}, 0);
  check_permutation({{{40001, 16}, Type::uint8}, {1, 0}}, 0);
  for (int seed = 0; seed < get_case_count(6); ++seed) {
    Random random(seed);
    const Shape shape{random.between(5, 9), random.between(20, 30), random.between(17, 40),
                      random.between(80, 90)};
    check_permutation({{shape, Type::float32}, random.permutation(4)}, seed);
  }
}

TEST(a_large_transpose_runs_in_parts) {
  const permute::Params params{{{1100, 1001}, Type::float32}, {1, 0}, {}, 0, 2};
  EXPECT(permute::Plan(params).parts() == 2);
  check_permutation(params, 0);
}

TEST(names_and_quantisation_follow_their_axes) {
  const TensorSpec input{{1, 4, 5, 2}, Type::int8, Layout::parse("NHWC"), {}, {{1, 2}, {}, 3}};
  const TensorSpec output = permute::Plan({input, {0, -1, 1, 2}}).output();
  EXPECT(output.to_string() == "int8 1x2x4x5 NCHW" && output.quantization.axis == 1);
  EXPECT(permute::Plan({input, {2, 0, 1}}).output().to_string() == "int8 2x4x5 CHW");
  EXPECT(permute::Plan({{{2, 3}}}).output().to_string() == "float32 3x2");
}

TEST(moving_only_axes_of_one_is_the_identity) {
  EXPECT(permute::Plan({{{1, 4, 5, 1}}, {0, 3, 1, 2}}).is_identity());
  EXPECT(!permute::Plan({{{1, 4, 5, 2}}, {0, 3, 1, 2}}).is_identity());
}

TEST(a_plan_makes_no_view_of_memory_that_is_too_short) {
  const permute::Plan plan({{{2, 3}, Type::int16}, {1, 0}});
  std::array<std::byte, 12> memory{};
  EXPECT(plan.output_view(memory).spec().shape == Shape({3, 2}));
  expect_error("takes 12 bytes", [&] { plan.input_view(std::span(memory).first(11)); });
  expect_error("takes 12 bytes", [&] { plan.output_view(std::span(memory).first(11)); });
}

TEST(bad_permutations_name_their_cause) {
  const TensorSpec input{{2, 3, 4}};
  expect_error("axis 1 twice", [&] { permute::Plan({input, {0, 1, -2}}); });
  expect_error("no axis 3", [&] { permute::Plan({input, {0, 1, 3}}); });
  expect_error("too few", [&] { permute::Plan({input, {1, 0}}); });
  expect_error("before quanttess", [] { permute::Plan({{{2, 4}, Type::int4}}); });
}
