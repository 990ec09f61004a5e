// Finds the best class of each pixel, for semantic segmentation.
#pragma once

#include "tessera/ops/labels.h"
#include "tessera/ops/plan.h"
#include "tessera/tensor/decoding.h"

namespace tessera::ops::argmax {

/// Each field is the property of the same name.
struct Params {
  /// With the axes N, C, H and W, in any type and layout. Integers with one scale need not state
  /// it.
  TensorSpec input;
  /// With one channel, a pixel is class 1 if its value is above this.
  double threshold = 0.5;
  /// If the layout is unspecified, this and the label count tell NCHW from NHWC.
  std::optional<ImageSize> input_size = {};
  Labels labels = {};
  int max_parts = 1;
};

/// Throws an Error for a value that is wrong whatever the input is. The Plan calls it too.
TESSERA_API void validate_settings(const Params& params);

/// The output is `classes` [N, H, W]: uint8 up to 256 classes, else uint16. The lower class wins a
/// tie, and NaN never wins.
class TESSERA_API Plan : public BasicPlan<Params> {
 public:
  explicit Plan(Params params);
};

TESSERA_API void run(const Plan& plan, ConstTensorView input, TensorView output,
                     std::span<std::byte> workspace, Part part = {});

}  // namespace tessera::ops::argmax
