// From an op's settings and its input to the tensor that it writes.
#pragma once

#include "tessera/ops/output.h"
#include "tessera/ops/plan_impl.h"

namespace tessera::ops {

/// `input`'s axes in another order. The spec keeps the input's type, quantisation and picture.
struct PermutedSpec {
  TensorSpec spec;
  /// As Transfer::Options::source_axes.
  std::vector<int> source_axes;
};

PermutedSpec permute_spec(const TensorSpec& input, std::vector<int> source_axes,
                          const Layout& layout);
/// Matches the input's axes to the layout's by name.
PermutedSpec permute_spec(const TensorSpec& input, const Layout& layout);

/// A quantisation along an axis of the op's input, and how to apply it.
struct ResolvedQuantization {
  Quantization quantization;
  transfer::Encoding encoding;
};

/// `base` with what `params` sets. The caller's TensorSpec::requirements() checks it further.
ResolvedQuantization override_quantization(Quantization base, const QuantizationParams& params,
                                           const TensorSpec& input);

/// The quantisation that `params` specifies when `input` becomes `type`, with the defaults for
/// pictures and for unchanged integers.
ResolvedQuantization resolve_quantization(const TensorSpec& input, Type type,
                                          const OutputParams& params);

/// Throws unless `input` is dense.
void require_dense(const TensorSpec& input, std::string_view op);

}  // namespace tessera::ops
