// Checks that what the user set is what a model says. Internal to the library.
#pragma once

#include "tessera/ops/output.h"
#include "tessera/tensor/error.h"

namespace tessera::model {

template <typename Actual, typename Expected>
[[noreturn]] void throw_contradiction(std::string_view property, const Actual& actual,
                                      const Expected& expected) {
  throw_error(property, "=", actual, " contradicts the model, which has ", expected);
}

/// Sets `field`, unless it is already set to something else.
template <typename T>
void set_or_check(std::optional<T>& field, const T& expected, std::string_view property) {
  if (field && *field != expected) throw_contradiction(property, *field, expected);
  field = expected;
}

void check_quantization(const ops::QuantizationParams& actual, const TensorSpec& model);

}  // namespace tessera::model
