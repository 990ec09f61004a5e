// Draws a tensor as an RGB picture, so that a person sees what a model sees.
#pragma once

#include "tessera/ops/output.h"
#include "tessera/ops/plan.h"

namespace tessera::ops::tensorview {

struct Params {
  /// In any layout and type.
  TensorSpec input;
  /// What is set here overrides the input's.
  QuantizationParams quantization = {};
};

/// The output is uint8 HWC: a grid with a cell for each image, or for each channel unless there are
/// three. A cell has one pixel for each element, except that histograms and vectors are plots.
///
/// A Picture's normalisation is undone, and plain uint8 is shown as it is. So is any other tensor
/// of one or three channels whose values lie in 0..1. The rest run from black for their minimum
/// to white for their maximum. NaN is magenta.
class TESSERA_API Plan : public BasicPlan<Params> {
 public:
  explicit Plan(Params params);
};

/// The views must be of the Plan's input() and output().
TESSERA_API void run(const Plan& plan, ConstTensorView input, TensorView output,
                     std::span<std::byte> workspace);

}  // namespace tessera::ops::tensorview
