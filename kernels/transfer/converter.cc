#include "tessera/transfer/converter.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>

#include "tessera/tensor/error.h"
#include "tessera/tensor/placement.h"
#include "tessera/transfer/reciprocal.h"

namespace tessera::transfer {
namespace {

using simd::ScaleGranularity;
using simd::Scaling;

int64_t get_code_size(const TypeInfo& type) { return ceil_div(type.bits, 8); }

int64_t get_code_bytes(const TensorSpec& spec) {
  const TypeInfo& type = type_info(spec.type);
  return ceil_div(stored_elements(spec) * type.bits, 8);
}

bool exceeds_cache(const TensorSpec& spec, const HardwareConfig& hardware) {
  return hardware.find_cache_level(spec.shape.elements() * sizeof(float)) ==
         simd::CacheLevel::memory;
}

template <typename T>
ElementBytes get_bytes(T value) {
  ElementBytes bytes{};
  std::memcpy(bytes.data(), &value, sizeof(T));
  return bytes;
}

template <typename T>
ElementBytes saturate_to(double value) {
  using Limits = std::numeric_limits<T>;
  if (value >= static_cast<double>(Limits::max())) return get_bytes(Limits::max());
  return get_bytes(static_cast<T>(std::max(value, static_cast<double>(Limits::min()))));
}

}  // namespace

Converter::Converter(const TypeInfo& type, Runner runner, const HardwareConfig& hardware)
    : run_(runner), kernels_(simd::get_convert_microkernels(hardware)), format_{&type} {}

Converter Converter::make_unpacker(const TensorSpec& input, const HardwareConfig& hardware) {
  return {type_info(input.type), &Converter::run_unpack, hardware};
}

Converter Converter::make_packer(const TensorSpec& output, const HardwareConfig& hardware) {
  Converter converter(type_info(output.type), &Converter::run_pack, hardware);
  if (const int64_t elements = stored_elements(output); elements % 2 != 0)
    converter.odd_end_ = elements;
  return converter;
}

Converter Converter::make_sign_flipper(const HardwareConfig& hardware) {
  Converter converter(type_info(Type::int8), &Converter::run_uniform, hardware);
  converter.kernel_ = converter.kernels_.flip_sign;
  return converter;
}

Converter Converter::make_decoder(const TensorSpec& input, int64_t channel_run,
                                  bool is_rounded_again, const HardwareConfig& hardware) {
  const TypeInfo& type = type_info(input.type);
  Converter converter(
      type, type.is_block_scaled() ? &Converter::run_decode_blocks : &Converter::run_uniform,
      hardware);
  converter.source_size_ = get_code_size(type);
  converter.destination_size_ = sizeof(float);
  converter.code_bytes_ = get_code_bytes(input);
  converter.format_.exceeds_cache = exceeds_cache(input, hardware);
  converter.format_.round_to_odd = is_rounded_again;
  converter.set_channels(input, input.quantization.scales);
  converter.expand_channels(channel_run);
  converter.kernel_ = converter.kernels_.decoder(converter.format_);
  if (converter.kernel_.run == nullptr)
    throw_error("type ", input.type, " can be moved, but not converted");
  return converter;
}

Converter Converter::make_encoder(const TensorSpec& output, int64_t channel_run,
                                  const Encoding& encoding, const HardwareConfig& hardware) {
  const TypeInfo& type = type_info(output.type);
  Converter converter(
      type, type.is_block_scaled() ? &Converter::run_encode_blocks : &Converter::run_uniform,
      hardware);
  converter.source_size_ = sizeof(float);
  converter.destination_size_ = get_code_size(type);
  converter.code_bytes_ = get_code_bytes(output);
  converter.scale_rule_ = encoding.scale_rule;
  converter.format_.rounding = encoding.rounding;
  converter.format_.adds_zero = output.quantization.has_scale();
  converter.format_.prefetch_steps =
      exceeds_cache(output, hardware) ? hardware.far_prefetch_steps : hardware.near_prefetch_steps;
  const bool divides = encoding.multipliers.empty();
  converter.format_.scaling = divides ? Scaling::divide : Scaling::multiply;
  converter.set_channels(output, divides ? output.quantization.scales : encoding.multipliers);
  if (divides) converter.avoid_division(hardware);
  converter.expand_channels(channel_run);
  converter.kernel_ = converter.kernels_.encoder(converter.format_);
  if (converter.kernel_.run == nullptr)
    throw_error("type ", output.type, " can be moved, but not converted");
  return converter;
}

void Converter::set_channels(const TensorSpec& spec, std::span<const float> factors) {
  const Quantization& quantization = spec.quantization;
  const size_t channels = quantization.per_channel() ? spec.shape[quantization.axis] : 1;
  factors_.assign(channels, 1);
  corrections_.assign(channels, 0);
  zero_points_.resize(channels);
  for (size_t channel = 0; channel < channels; ++channel) {
    if (!factors.empty()) factors_[channel] = factors[channel % factors.size()];
    zero_points_[channel] = quantization.zero_point(channel);
  }
}

// Division is slow, most of all on small Arm cores. This multiplies where that gives the same bits.
void Converter::avoid_division(const HardwareConfig& hardware) {
  const auto is_moderate = [](float scale) { return scale > 0x1p-60F && scale < 0x1p60F; };
  const auto is_power_of_two = [](float scale) { return std::bit_cast<uint32_t>(scale) << 9 == 0; };
  if (!std::ranges::all_of(factors_, is_moderate)) return;
  if (std::ranges::all_of(factors_, is_power_of_two)) {
    for (float& factor : factors_) factor = 1 / factor;
    format_.scaling = Scaling::multiply;
    return;
  }
  if (!hardware.has_fused_multiply_add || format_.type->bits > 16 ||
      format_.rounding != Rounding::even) {
    return;
  }
  std::vector<float> reciprocals;
  for (size_t channel = 0; channel < factors_.size(); ++channel) {
    const std::optional<Reciprocal> reciprocal =
        find_exact_reciprocal(factors_[channel], format_.type->bits);
    if (!reciprocal) return;
    reciprocals.push_back(reciprocal->high);
    corrections_[channel] = reciprocal->low;
  }
  factors_ = std::move(reciprocals);
  format_.scaling = Scaling::multiply_corrected;
}

void Converter::expand_channels(int64_t channel_run) {
  const int64_t channels = std::ssize(factors_);
  if (channels == 1) return;
  run_ = &Converter::run_channels;
  channel_run_ = channel_run;
  period_ = channels * channel_run;
  if (channel_run >= kernels_.max_step_size) return;
  // Channels change within a vector, so each element gets its own entry.
  format_.granularity = ScaleGranularity::per_element;
  const auto expand = [&]<typename T>(std::vector<T>& values) {
    std::vector<T> table(period_ + 8 * simd::max_step);
    for (size_t i = 0; i < table.size(); ++i) table[i] = values[i / channel_run % channels];
    values = std::move(table);
  };
  expand(factors_);
  expand(corrections_);
  expand(zero_points_);
}

bool Converter::is_efficient_for(int64_t count, const HardwareConfig& hardware) const noexcept {
  if (count >= simd::max_step) return true;
  // A run of one channel block is better joined to others.
  if (uses_index() || count <= simd::channel_block_size || count < kernel_.min_count) return false;
  return round_up(count, kernel_.step) <= hardware.max_lane_waste * count;
}

bool Converter::can_gather(int64_t count) const noexcept {
  return !uses_index() && count >= kernel_.step &&
         (count % simd::channel_block_size == 0 || kernel_.supports_partial_block);
}

std::shared_ptr<const Converter> Converter::with_channel_block_mode(
    simd::ChannelBlockMode channel_block_mode) const {
  if (source_size_ > 2 || destination_size_ != sizeof(float) || uses_index()) return {};
  const auto converter = std::make_shared<Converter>(*this);
  converter->format_.channel_block_mode = channel_block_mode;
  converter->kernel_ = kernels_.decoder(converter->format_);
  return converter->kernel_.run != nullptr ? converter : nullptr;
}

simd::QuantizationTable Converter::get_table(int64_t position) const noexcept {
  return {&factors_[position], &corrections_[position], &zero_points_[position]};
}

void Converter::convert(const simd::QuantizationTable& factors,
                        const simd::Runs& runs) const noexcept {
  if (runs.count >= kernel_.min_count) return kernel_.run(format_, factors, runs);
  std::array<std::byte, simd::max_step * sizeof(double)> source{};
  std::array<std::byte, simd::max_step * sizeof(double)> destination;
  for (int64_t outer_index = 0; outer_index < runs.outer_loop.extent; ++outer_index) {
    const std::byte* input = runs.source + outer_index * runs.outer_loop.source;
    std::byte* output = runs.destination + outer_index * runs.outer_loop.destination;
    for (int64_t row = 0; row < runs.rows.extent; ++row) {
      std::memcpy(source.data(), input + row * runs.rows.source, runs.count * source_size_);
      kernel_.run(format_, factors, {source.data(), destination.data(), kernel_.min_count});
      std::memcpy(output + row * runs.rows.destination, destination.data(),
                  runs.count * destination_size_);
    }
  }
}

void Converter::run_uniform(const Run& run, const Tensors&) const noexcept {
  convert(get_table(0), run);
}

void Converter::run_channels(const Run& run, const Tensors&) const noexcept {
  const bool is_per_element = format_.granularity == ScaleGranularity::per_element;
  for (int64_t done = 0, count = 0; done < run.count; done += count) {
    const int64_t phase = (run.index + done) % period_;
    const int64_t remaining = run.count - done;
    count = channel_run_ - phase % channel_run_;
    if (is_per_element) {
      // What is left for the next call is nothing, or enough for a whole vector.
      const int64_t capacity = std::ssize(factors_) - phase;
      count = remaining <= capacity ? capacity : (capacity / simd::max_step - 1) * simd::max_step;
    }
    count = std::min(count, remaining);
    convert(get_table(is_per_element ? phase : phase / channel_run_),
            {run.source + done * source_size_, run.destination + done * destination_size_, count});
  }
}

void Converter::run_decode_blocks(const Run& run, const Tensors& tensors) const noexcept {
  const int64_t block = format_.type->block_size;
  std::array<float, max_run_length / 32 + simd::max_step> factors;
  factors[run.count / block] = 1;
  kernels_.read_block_scales(tensors.input + code_bytes_ + run.index / block, run.count / block,
                             factors.data());
  convert({factors.data()}, run);
}

void Converter::run_encode_blocks(const Run& run, const Tensors& tensors) const noexcept {
  const int64_t block = format_.type->block_size;
  std::array<float, max_run_length / 32 + simd::max_step> factors;
  kernels_.choose_block_scales(*format_.type, scale_rule_, run.source, run.count / block,
                               tensors.output + code_bytes_ + run.index / block, factors.data());
  convert({factors.data()}, run);
}

// Only 4-bit runs can start or end inside a byte: 6-bit ones are whole blocks.

void Converter::run_unpack(const Run& run, const Tensors& tensors) const noexcept {
  const int bits = format_.type->bits;
  const std::byte* packed = tensors.input + run.index * bits / 8;
  const int64_t head = run.index % 2;
  const int64_t body = (run.count - head) / 2 * 2;
  if (head != 0) run.destination[0] = *packed >> 4;
  kernels_.unpack(bits, packed + head, run.destination + head, body);
  if (head + body < run.count)
    run.destination[head + body] = packed[head + body / 2] & std::byte{0x0F};
}

void Converter::run_pack(const Run& run, const Tensors& tensors) const noexcept {
  const int bits = format_.type->bits;
  std::byte* packed = tensors.output + run.index * bits / 8;
  const int64_t head = run.index % 2;
  const int64_t body = (run.count - head) / 2 * 2;
  if (head != 0) *packed = (*packed & std::byte{0x0F}) | run.source[0] << 4;
  kernels_.pack(bits, run.source + head, packed + head, body);
  if (head + body == run.count) return;
  std::byte& shared = packed[head + body / 2];
  const bool is_last = run.index + run.count == odd_end_;
  shared = (is_last ? std::byte{} : shared & std::byte{0xF0}) | run.source[head + body];
}

std::vector<ElementBytes> encode_constant(double value, const TensorSpec& spec,
                                          const Encoding& encoding,
                                          const HardwareConfig& hardware) {
  const Quantization& quantization = spec.quantization;
  const TypeInfo& type = type_info(spec.type);
  const auto real = static_cast<float>(value);
  if (spec.type == Type::float64) return {get_bytes(value)};
  if (spec.type == Type::float32 || type.is_block_scaled()) return {get_bytes(real)};
  const int64_t channels = quantization.per_channel() ? spec.shape[quantization.axis] : 1;
  std::vector<ElementBytes> codes(channels);
  if (spec.type == Type::uint32 || type.bits == 64) {
    // permute carries these, which have no vector encoder.
    const auto saturate = spec.type == Type::uint32  ? saturate_to<uint32_t>
                          : spec.type == Type::int64 ? saturate_to<int64_t>
                                                     : saturate_to<uint64_t>;
    for (int64_t channel = 0; channel < channels; ++channel) {
      const double whole = std::nearbyint(value / quantization.scale(channel));
      codes[channel] = saturate((std::isnan(whole) ? 0 : whole) + quantization.zero_point(channel));
    }
    return codes;
  }
  const Converter converter = Converter::make_encoder(spec, 1, encoding, hardware);
  for (int64_t channel = 0; channel < channels; ++channel) {
    converter.run({{reinterpret_cast<const std::byte*>(&real), codes[channel].data(), 1}, channel},
                  {});
  }
  return codes;
}

}  // namespace tessera::transfer
