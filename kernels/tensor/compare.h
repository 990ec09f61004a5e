// Matches the axes, and the per-channel values, of two descriptions of a tensor.
#pragma once

#include <algorithm>
#include <cmath>

#include "tessera/tensor/spec.h"

namespace tessera {

/// The axis of `shape` that each of `new_names` refers to, or -1. `names` belong to the innermost
/// axes. Nothing if that omits an axis longer than 1.
std::optional<std::vector<int>> match_axes(const Shape& shape, std::string_view names,
                                           std::string_view new_names);
/// The extent of each of `axes`, where -1 is a new axis of 1.
Shape select_axes(const Shape& shape, std::span<const int> axes);
/// The shape of `spec`, with its axes in the order of `new_names`.
std::optional<Shape> reorder_shape(const TensorSpec& spec, std::string_view new_names);
/// Ignores leading axes of 1.
bool have_same_extents(const Shape& first, const Shape& second);

/// The first channel whose values differ. A single value applies to every channel, and real numbers
/// need only agree to the six digits that people type. Neither list may be empty.
template <typename Actual, typename Expected>
std::optional<size_t> find_channel_mismatch(const std::vector<Actual>& actual,
                                            const std::vector<Expected>& expected) {
  const double tolerance = std::is_integral_v<Actual> ? 0 : 1e-5;
  for (size_t channel = 0; channel < std::max(actual.size(), expected.size()); ++channel) {
    const double reference = expected[channel % expected.size()];
    if (!(std::abs(actual[channel % actual.size()] - reference) <= tolerance * std::abs(reference)))
      return channel;
  }
  return {};
}

}  // namespace tessera
