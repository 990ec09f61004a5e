#include "tessera/transfer/tensor_reader.h"

#include "tessera/transfer/converter.h"

namespace tessera::transfer {

TensorReader::TensorReader(const TensorSpec& spec, AxisSet fixed_axes, const Index& weights,
                           const HardwareConfig& hardware)
    : type_(type_info(spec.type)),
      quantization_(spec.quantization),
      scale_(quantization_.scale(0)),
      zero_point_(quantization_.zero_point(0)),
      fixed_axes_(fixed_axes),
      code_bytes_(type_.is_block_scaled() ? stored_elements(spec) * type_.bits / 8 : 0),
      gather_(simd::get_sample_gatherer(type_.bits / 8, hardware)),
      microkernels_(simd::get_convert_microkernels(hardware)),
      format_{&type_} {
  if (quantization_.per_channel()) format_.granularity = simd::ScaleGranularity::per_element;
  decoder_ = microkernels_.decoder(format_);
  if (decoder_.run == nullptr && spec.type != Type::float32)
    throw_error("type ", spec.type, " can be moved, but not converted");

  const auto get_unit = [&](size_t axis) {
    return Cursor{0, weights[axis], quantization_.per_channel() && axis == quantization_.axis};
  };
  for (Box& box : plan_tiles(spec).boxes) {
    if (box.content != Box::Content::values) continue;
    std::erase_if(box.digits, [](const Box::Digit& digit) { return digit.extent == 1; });
    BoxLoops& added = boxes_.emplace_back(box, Cursor{box.offset});
    for (size_t axis = 0; axis < spec.shape.rank(); ++axis) {
      if (!fixed_axes[axis]) added.origin = added.origin.advance(get_unit(axis), box.origin[axis]);
    }
    std::vector<ReadLoop>& loops = added.loops;
    for (const Box::Digit& digit : box.digits) {
      if (fixed_axes[digit.axis]) continue;
      loops.push_back(
          {digit.extent, Cursor{digit.stride}.advance(get_unit(digit.axis), digit.step)});
      added.element_count *= digit.extent;
    }
    std::ranges::sort(loops, {}, [](const ReadLoop& loop) { return std::abs(loop.stride.offset); });
    loops = loops.empty() ? std::vector<ReadLoop>(1) : simd::join_loops(loops);
    // A short innermost loop would make the cost of each run dominate.
    const auto inner = std::ranges::max_element(loops, {}, [](const ReadLoop& loop) {
      return std::min(loop.extent, simd::channel_block_size);
    });
    std::rotate(loops.begin(), inner, inner + 1);
  }
}

auto TensorReader::locate(const BoxLoops& box, const Index& index, AxisSet axes) const noexcept
    -> std::optional<Cursor> {
  Index remainders{};
  for (size_t axis = 0; axis < axes.size(); ++axis) {
    if (axes[axis]) remainders[axis] = index[axis] - box.box.origin[axis];
    if (remainders[axis] < 0) return {};
  }
  Cursor cursor = box.origin;
  for (const Box::Digit& digit : box.box.digits) {
    const int64_t iteration = remainders[digit.axis] / digit.step;
    if (iteration >= digit.extent) return {};
    cursor.offset += iteration * digit.stride;
    remainders[digit.axis] -= iteration * digit.step;
  }
  if (quantization_.per_channel() && axes[quantization_.axis])
    cursor.channel = index[quantization_.axis];
  return remainders == Index{} ? std::optional(cursor) : std::nullopt;
}

void TensorReader::copy_codes(const Run& run, std::byte* codes) const noexcept {
  const int bits = type_.bits;
  if (bits >= 8 && bits <= 32 && run.byte_stride == 1)
    return gather_(run.tensor + run.first.offset, run.stride.offset, run.count, codes);
  if (bits == 16 && run.stride.offset == 1) {
    // The MLA's byte planes, in a loop that the compiler vectorises.
    const std::byte* __restrict const low = run.tensor + run.first.offset;
    const std::byte* __restrict const high = low + run.byte_stride;
    for (int64_t i = 0, count = run.count; i < count; ++i) {
      codes[2 * i] = low[i];
      codes[2 * i + 1] = high[i];
    }
    return;
  }
  for (int64_t i = 0, offset = run.first.offset; i < run.count; ++i, offset += run.stride.offset) {
    for (int byte = 0; byte < bits / 8; ++byte)
      *codes++ = run.tensor[offset + byte * run.byte_stride];
    if (bits >= 8) continue;
    const int shift = offset * bits % 8;
    const std::byte* const packed = run.tensor + offset * bits / 8;
    const std::byte high = shift + bits > 8 ? packed[1] << (8 - shift) : std::byte{};
    *codes++ = (packed[0] >> shift | high) & std::byte((1 << bits) - 1);
  }
}

void TensorReader::dequantize(const Run& run, float* values) const noexcept {
  auto* const destination = reinterpret_cast<std::byte*>(values);
  if (type_.type == Type::float32) return copy_codes(run, destination);
  std::array<std::byte, simd::max_step * sizeof(double)> codes{};
  copy_codes(run, codes.data());
  std::array<float, simd::max_step> scales{};
  std::array<int32_t, simd::max_step> zero_points{};
  // A block-scaled decoder reads one factor for each 32 codes.
  for (int64_t i = 0; i < (quantization_.per_channel() ? run.count : 2); ++i) {
    scales[i] = quantization_.scale(run.first.advance(run.stride, i).channel);
    zero_points[i] = quantization_.zero_point(run.first.advance(run.stride, i).channel);
  }
  decoder_.run(format_, {scales.data(), scales.data(), zero_points.data()},
               {codes.data(), destination, round_up(run.count, decoder_.step)});
  if (!type_.is_block_scaled()) return;
  for (int64_t i = 0; i < run.count; ++i)
    codes[i] = run.tensor[code_bytes_ + run.first.advance(run.stride, i).offset / type_.block_size];
  microkernels_.read_block_scales(codes.data(), run.count, scales.data());
  for (int64_t i = 0; i < run.count; ++i) values[i] *= scales[i];
}

void TensorReader::read_run(const Run& run, float* values) const noexcept {
  auto* const destination = reinterpret_cast<std::byte*>(values);
  if (type_.type == Type::float32) return copy_codes(run, destination);
  if (type_.is_whole_bytes() && !quantization_.per_channel()) {
    const std::byte* const source = run.tensor + run.first.offset;
    if (run.stride.offset == type_.bits / 8 && run.byte_stride == 1 &&
        run.count >= decoder_.min_count) {
      return decoder_.run(format_, {&scale_, &scale_, &zero_point_},
                          {source, destination, run.count});
    }
    if (type_.bits == 8 && type_.is_integer()) {
      const int bias = type_.lowest < 0 ? 128 : 0;
      for (int64_t i = 0; i < run.count; ++i) {
        const int code = (static_cast<int>(source[i * run.stride.offset]) ^ bias) - bias;
        values[i] = static_cast<float>(code - zero_point_) * scale_;
      }
      return;
    }
  }
  for (int64_t done = 0; done < run.count; done += simd::max_step) {
    dequantize({run.tensor, std::min(simd::max_step, run.count - done),
                run.first.advance(run.stride, done), run.stride, run.byte_stride},
               values + done);
  }
}

void TensorReader::read_slice(const std::byte* tensor, const Index& index,
                              float* values) const noexcept {
  const DefaultFloatEnvironment environment;
  for_each_run(tensor, index, [&](const Run& run) {
    for (int64_t done = 0; done < run.count; done += simd::max_step) {
      const Run chunk{tensor, std::min(simd::max_step, run.count - done),
                      run.first.advance(run.stride, done), run.stride, run.byte_stride};
      std::array<float, simd::max_step> decoded;
      dequantize(chunk, decoded.data());
      for (int64_t i = 0; i < chunk.count; ++i)
        values[chunk.first.position + i * run.stride.position] = decoded[i];
    }
  });
}

float TensorReader::read_value(const std::byte* tensor, const Index& index) const noexcept {
  const DefaultFloatEnvironment environment;
  std::array<float, simd::max_step> decoded{};
  for (const BoxLoops& box : boxes_) {
    if (const auto cursor = locate(box, index, ~AxisSet()))
      dequantize({tensor, 1, *cursor, {}, box.box.byte_stride}, decoded.data());
  }
  return decoded[0];
}

}  // namespace tessera::transfer
