// Untiles and dequantises tensors, in one pass each.
#pragma once

#include "tessera/ops/output.h"
#include "tessera/ops/plan.h"

namespace tessera::ops::detessdequant {

struct Params {
  /// In any layout. Strides slice a dense one.
  std::vector<TensorSpec> inputs;
  /// A float type, or an input's own type, which only untiles it. Default: float32, or the input's
  /// own for integers of 32 bits or more with scale 1 and zero point 0.
  std::optional<Type> type = {};
  /// A dense one. Default: the capitals of each input's.
  std::optional<Layout> layout = {};
  /// What is set here overrides the quantisation of every input.
  QuantizationParams quantization = {};
  int max_parts = 1;
};

/// Throws an Error for a value that is wrong whatever the input is. The Plan calls it too.
TESSERA_API void validate_settings(const Params& params);

/// Output i is input i, with its name and picture.
class TESSERA_API Plan : public BasicPlan<Params> {
 public:
  explicit Plan(Params params);
};

/// The views must be of the Plan's inputs() and outputs(), and must not overlap.
TESSERA_API void run(const Plan& plan, std::span<const ConstTensorView> inputs,
                     std::span<const TensorView> outputs, std::span<std::byte> workspace,
                     Part part = {});

}  // namespace tessera::ops::detessdequant
