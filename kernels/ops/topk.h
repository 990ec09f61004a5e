// Finds a classifier's best classes.
#pragma once

#include "tessera/ops/labels.h"
#include "tessera/ops/plan.h"
#include "tessera/tensor/decoding.h"

namespace tessera::ops::topk {

/// Each field is the property of the same name.
struct Params {
  /// [N, classes], with any further axes of 1, in any type and layout.
  TensorSpec input;
  /// All classes, if there are fewer.
  int64_t k = 5;
  ScoreKind scores = ScoreKind::automatic;
  Labels labels = {};
  int max_parts = 1;
};

/// Throws an Error for a value that is wrong whatever the input is. The Plan calls it too.
TESSERA_API void validate_settings(const Params& params);

/// The outputs are `classes` (int32 [N, k]) and `scores` (float32 [N, k]), best first. Values that
/// are not finite are skipped; where too few are left, the class is -1 and the score 0.
class TESSERA_API Plan : public BasicPlan<Params> {
 public:
  explicit Plan(Params params);
};

TESSERA_API void run(const Plan& plan, ConstTensorView input, std::span<const TensorView> outputs,
                     std::span<std::byte> workspace, Part part = {});

}  // namespace tessera::ops::topk
