// Converts numbers from one type and quantisation to another, keeping their order.
#pragma once

#include "tessera/ops/output.h"
#include "tessera/ops/plan.h"

namespace tessera::ops::quant {

struct Params {
  /// Dense.
  TensorSpec input;
  Type type = Type::int8;
  /// Of the output, along an axis of the input.
  Quantization quantization = {};
  /// If there are any, values are multiplied by these rather than divided by the scales.
  std::vector<float> multipliers = {};
  Rounding rounding = Rounding::even;
  ScaleRule scale_rule = ScaleRule::floor;
  int max_parts = 1;
};

class TESSERA_API Plan : public BasicPlan<Params> {
 public:
  explicit Plan(Params params);
};

TESSERA_API void run(const Plan& plan, ConstTensorView input, TensorView output,
                     std::span<std::byte> workspace, Part part = {});

}  // namespace tessera::ops::quant
