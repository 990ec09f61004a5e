#pragma once

#include "tessera/transfer/converter.h"

namespace tessera::transfer {

/// How the elements of a tensor, or of a scratch buffer, are stored.
struct ElementFormat {
  int64_t element_size = 1;
  int64_t byte_stride = 1;
  /// Narrower than a byte or block-scaled, so that only a Converter can access it.
  bool is_packed = false;
  /// Narrower than a byte: it has no addresses, and its elements are found by index.
  bool is_narrow = false;
  bool has_padding = false;
};

/// Converters in the input's order, then a change of order, then Converters in the output's.
struct ConversionChain {
  ElementFormat source = {};
  ElementFormat destination = {};
  std::vector<std::shared_ptr<const Converter>> before = {};
  std::vector<std::shared_ptr<const Converter>> after = {};
  /// The pad value, in the type between `before` and `after`.
  ElementBytes pad = {};
  /// Whether there is no input, and every element is `pad`.
  bool is_fill = false;
  /// As in LoopNest.
  bool source_is_scratch = false;
  bool prefetch_enabled = false;

  bool is_copy() const noexcept { return before.empty() && after.empty(); }
};

/// The row-major stride of `axis`, in elements.
int64_t count_inner_elements(const Shape& shape, size_t axis);

/// Puts the change of order where the elements are narrowest. `source_axes` gives the axis of
/// `source` that each axis of `destination` is, or -1.
ConversionChain plan_conversion_chain(const TensorSpec& source, const TensorSpec& destination,
                                      std::span<const int> source_axes, const Encoding& encoding,
                                      const HardwareConfig& hardware);

}  // namespace tessera::transfer
