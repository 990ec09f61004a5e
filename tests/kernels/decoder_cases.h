// Tensors in random storage, and running a decoder between guard pages.
#pragma once

#include <deque>
#include <ranges>

#include "allocation_count.h"
#include "cases.h"

namespace tessera::test {

struct StoredTensor {
  TensorSpec spec;
  std::vector<std::byte> bytes;
};

inline StoredTensor store_tensor(TensorSpec spec, const std::vector<double>& values) {
  std::vector<std::byte> bytes = reference::write_values(spec, values);
  return {std::move(spec), std::move(bytes)};
}

/// Any type that has values, and most often those that are compared in place.
inline Type pick_decodable_type(Random& random) {
  if (random.one_in(2)) return random.pick({Type::float32, Type::int8, Type::uint8});
  for (;;) {
    const TypeInfo& info = all_types()[random.between(0, std::ssize(all_types()) - 1)];
    if (!info.is_integer() || info.largest <= INT32_MAX) return info.type;
  }
}

/// Gives `spec` a quantisation that covers `values`, and sometimes strides. Replaces `values` with
/// those that the tensor holds.
inline StoredTensor store_randomly(Random& random, TensorSpec spec, std::vector<double>& values) {
  const TypeInfo& info = type_info(spec.type);
  if (info.is_integer()) {
    double minimum = 0;
    double maximum = 1;
    for (const double value : values) {
      if (!std::isfinite(value)) continue;
      minimum = std::min(minimum, value);
      maximum = std::max(maximum, value);
    }
    const double lowest = std::max(info.lowest, -0x1p19);
    const double scale = (maximum - minimum) / (std::min(info.largest, 0x1p19) - lowest);
    Quantization& quantization = spec.quantization;
    const size_t axis = random.between(0, spec.shape.rank() - 1);
    const int64_t channel_count = random.one_in(4) ? spec.shape[axis] : 1;
    if (channel_count > 1) quantization.axis = axis;
    for (int64_t channel = 0; channel < channel_count; ++channel) {
      quantization.scales.push_back(scale * (channel == 0 ? 1 : random.real(1, 1.3)));
      quantization.zero_points.push_back(std::lround(lowest - minimum / scale));
    }
  }
  const bool has_strides = info.is_whole_bytes() && spec.layout.is_dense() && random.one_in(5);
  StoredTensor tensor = store_tensor(spec, values);
  values = reference::read_values(spec, tensor.bytes);
  if (!has_strides) return tensor;
  const std::vector<uint64_t> codes = reference::read_codes(spec, tensor.bytes);
  tensor.spec.strides = random.strides(spec);
  tensor.bytes = random.bytes(tensor.spec.requirements().bytes);
  const reference::Addresses addresses(tensor.spec);
  for (int64_t i = 0; i < std::ssize(codes); ++i) {
    reference::write_bits(tensor.bytes, info.bits, codes[i],
                          [&](int bit) { return addresses.bit_address(i, bit); });
  }
  return tensor;
}

/// The values of each output.
using DecoderOutputs = std::vector<std::vector<double>>;

/// Calls run_part(inputs, outputs, workspace, part) with guard pages after and then before every
/// tensor. Fails if it allocates, or if the two results differ.
template <typename RunPart>
DecoderOutputs run_decoder(const ops::PlanBase& plan, std::span<const StoredTensor> tensors,
                           const RunPart& run_part) {
  std::vector<DecoderOutputs> results;
  for (const GuardedBuffer::Edge edge : {GuardedBuffer::Edge::end, GuardedBuffer::Edge::start}) {
    std::deque<GuardedBuffer> buffers;
    const auto allocate = [&](size_t size) {
      const std::span<std::byte> bytes = buffers.emplace_back(size, edge).bytes();
      if (edge == GuardedBuffer::Edge::start) std::ranges::fill(bytes, std::byte{0x7F});
      return bytes;
    };
    std::vector<ConstTensorView> inputs;
    std::vector<TensorView> outputs;
    for (const StoredTensor& tensor : tensors) {
      const std::span<std::byte> bytes = allocate(tensor.bytes.size());
      std::ranges::copy(tensor.bytes, bytes.begin());
      inputs.push_back(plan.input_view(bytes, inputs.size()));
    }
    outputs.reserve(plan.output_count());
    for (size_t i = 0; i < plan.output_count(); ++i)
      outputs.push_back(plan.output_view(allocate(plan.output_requirements(i).bytes), i));
    const std::span<std::byte> workspace = allocate(plan.workspace_requirements().bytes);
    const int64_t allocation_count = get_allocation_count();
    for (int part = plan.parts() - 1; part >= 0; --part)
      run_part(inputs, outputs, workspace, Part{part, plan.parts()});
    EXPECT(get_allocation_count() == allocation_count);
    DecoderOutputs& values = results.emplace_back();
    for (const TensorView& output : outputs)
      values.push_back(reference::read_values(output.spec(), output.bytes()));
  }
  EXPECT(results[0] == results[1]);
  return results[0];
}

inline void expect_close(std::span<const double> actual, const std::vector<double>& expected,
                         double tolerance = 1e-4) {
  EXPECT(actual.size() == expected.size(), actual.size(), " values, not ", expected.size());
  for (size_t i = 0; i < actual.size(); ++i) {
    EXPECT(std::abs(actual[i] - expected[i]) <= tolerance * std::max(std::abs(expected[i]), 1.0),
           "value ", i, " is ", actual[i], ", not ", expected[i]);
  }
}

}  // namespace tessera::test
