// Seeded random tensors, and running a Plan between guard pages.
#pragma once

#include <random>

#include "kernel_coverage.h"
#include "support/guarded_buffer.h"
#include "support/reference_tensor.h"
#include "support/suite.h"
#include "tessera/ops/plan.h"

namespace tessera::test {

class Random {
 public:
  explicit Random(uint64_t seed) : engine_(seed) {}

  int64_t between(int64_t minimum, int64_t maximum) {
    return minimum + static_cast<int64_t>(engine_() % (maximum - minimum + 1));
  }
  bool one_in(int64_t count) { return between(1, count) == 1; }
  double real(double minimum, double maximum) {
    return minimum + (maximum - minimum) * std::ldexp(static_cast<double>(engine_() >> 11), -53);
  }
  template <typename T>
  T pick(std::initializer_list<T> choices) {
    return choices.begin()[between(0, std::ssize(choices) - 1)];
  }
  std::vector<int64_t> permutation(size_t rank);
  std::vector<std::byte> bytes(size_t count);

  /// Extents that favour 1, small numbers, and those around vector widths.
  Shape shape(size_t rank, int64_t max_elements);
  /// Dense, blocked or tiled, over `axes` in any order. `axes` is NHWC or NDHWC.
  Layout layout(const std::string& axes, Type type);
  /// Gaps between rows, and sometimes a reversed last axis.
  Strides strides(const TensorSpec& spec);
  /// Per tensor or per channel; none for a type that takes no scale.
  Quantization quantization(const Shape& shape, Type type);
  /// Ordinary values, ties and special values.
  std::vector<double> values(int64_t count, double scale);

 private:
  std::mt19937_64 engine_;
};

/// How many random cases a property test runs: `usual`, times TESSERA_TEST_EFFORT.
int get_case_count(int usual);

/// The axes of `from` in the order of the layout's capitals.
std::vector<int64_t> find_axes(std::string_view from, const Layout& layout);

/// Fails unless the tensors are the same, but for the bits of their NaNs.
void expect_equal_tensors(const TensorSpec& spec, std::span<const std::byte> actual,
                          std::span<const std::byte> expected);

/// Calls run_part(output, workspace, part) for each part, last first, and gives the output.
template <typename RunPart>
std::vector<std::byte> run_guarded(const ops::PlanBase& plan, GuardedBuffer::Edge edge,
                                   const RunPart& run_part) {
  const GuardedBuffer output(plan.output_requirements().bytes, edge);
  const GuardedBuffer workspace(plan.workspace_requirements().bytes, edge);
  for (int part = plan.parts() - 1; part >= 0; --part) {
    run_part(TensorView(plan.output(), output.bytes()), workspace.bytes(),
             ops::Part{part, plan.parts()});
  }
  return {output.bytes().begin(), output.bytes().end()};
}

/// Runs a Plan of one tensor twice, with guard pages after and then before its memory. Fails unless
/// both runs give the same bytes.
template <typename Plan>
std::vector<std::byte> run_plan(const Plan& plan, std::span<const std::byte> input) {
  std::vector<std::vector<std::byte>> results;
  for (const GuardedBuffer::Edge edge : {GuardedBuffer::Edge::end, GuardedBuffer::Edge::start}) {
    const GuardedBuffer memory(input.size(), edge);
    std::memcpy(memory.bytes().data(), input.data(), input.size());
    const ConstTensorView view(plan.input(), memory.bytes());
    results.push_back(
        run_guarded(plan, edge, [&](TensorView output, auto workspace, ops::Part part) {
          if constexpr (requires { run(plan, view, output, workspace, part); }) {
            run(plan, view, output, workspace, part);
          } else {
            run(plan, {&view, 1}, {&output, 1}, workspace, part);
          }
        }));
  }
  expect_equal_tensors(plan.output(), results[0], results[1]);
  return results[0];
}

template <typename T>
std::vector<std::byte> to_bytes(const std::vector<T>& values) {
  const auto bytes = std::as_bytes(std::span(values));
  return {bytes.begin(), bytes.end()};
}

}  // namespace tessera::test
