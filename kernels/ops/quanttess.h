// Quantises or casts a dense tensor, and tiles it, in one pass.
#pragma once

#include "tessera/ops/quant.h"
#include "tessera/tensor/placement.h"

namespace tessera::ops::quanttess {

struct Params {
  /// Dense, and perhaps strided. For video, FrameSpec::as_tensor().
  TensorSpec input;
  OutputParams output = {};
  int max_parts = 1;
};

/// The output keeps the input's rank where its layout allows, and its name and picture.
class TESSERA_API Plan : public BasicPlan<Params> {
 public:
  explicit Plan(Params params);

  Strides input_strides() const noexcept { return input().byte_strides(); }
  const TilePlan& geometry() const noexcept;
  /// The conversion alone, in the input's order. For a block-scaled type, that of one block.
  /// It is built on first use.
  const quant::Plan& quantization() const;
};

/// The views must be of the Plan's input() and output(), and must not overlap.
TESSERA_API void run(const Plan& plan, ConstTensorView input, TensorView output,
                     std::span<std::byte> workspace, Part part = {});

}  // namespace tessera::ops::quanttess
