// Reorders a tensor's axes, and perhaps tiles the result, in one pass.
#pragma once

#include "tessera/ops/plan.h"

namespace tessera::ops::permute {

struct Params {
  /// Dense, of a whole-byte type, and perhaps strided.
  TensorSpec input;
  /// As numpy.transpose: negative axes count from the end. Its length sets the rank. If it is
  /// empty, the names in `layout` give the order; without names, the axes are reversed.
  std::vector<int64_t> permutation = {};
  /// Its capitals name the result's axes in order. Default: the input's names, permuted.
  std::optional<Layout> layout = {};
  double pad_value = 0;
  int max_parts = 1;
};

/// Throws an Error for a value that is wrong whatever the input is. The Plan calls it too.
TESSERA_API void validate_settings(const Params& params);

class TESSERA_API Plan : public BasicPlan<Params> {
 public:
  explicit Plan(Params params);

  /// Whether the output's bytes are the input's, so that there is no need to run.
  bool is_identity() const noexcept { return is_identity_; }
  /// For each axis of output(), the axis of input() that it is, or -1 for an added axis of 1.
  std::span<const int> get_input_axes() const noexcept { return input_axes_; }

 private:
  std::vector<int> input_axes_;
  bool is_identity_ = false;
};

/// The views must be of the Plan's input() and output(), and must not overlap.
TESSERA_API void run(const Plan& plan, ConstTensorView input, TensorView output,
                     std::span<std::byte> workspace, Part part = {});

}  // namespace tessera::ops::permute
