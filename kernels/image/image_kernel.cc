#include "tessera/image/image_kernel.h"

#include "tessera/tensor/placement.h"

namespace tessera::image {
namespace {

constexpr std::array image_kernels{&unscaled_to_codes,
                                   &unscaled_to_float,
                                   &fused_yuv_to_codes_rdm,
                                   &fused_yuv_to_codes,
                                   &two_tap_to_codes,
                                   &fused_yuv_to_float,
                                   &two_tap_to_float,
                                   &transposed_yuv_to_codes,
                                   &transposed_two_tap_to_codes,
                                   &transposed_two_tap_to_float,
                                   &separable_int16_to_codes,
                                   &separable_int16_to_float,
                                   &separable_float};

/// Appends the level codes and the border code of `channel`.
void encode_levels(ImageProblem& problem, int channel, const HardwareConfig& hardware) {
  constexpr int64_t count = 257;
  std::array<float, count> values{};
  for (int level = 0; level < 256; ++level)
    values[level] = problem.color.normalize_level(channel, level);
  values.back() = problem.border_values[channel];
  const Quantization& quantization = problem.output.quantization;
  TensorSpec spec{{count}, problem.output.type};
  spec.quantization = {{quantization.scale(channel)}, {quantization.zero_point(channel)}};
  transfer::Encoding encoding = problem.transfer_options.encoding;
  if (encoding.multipliers.size() > 1) encoding.multipliers = {encoding.multipliers[channel]};
  std::array<std::byte, count> codes{};
  transfer::Converter::make_encoder(spec, 1, encoding, hardware)
      .run({{std::as_bytes(std::span(values)).data(), codes.data(), count}}, {});
  std::copy_n(codes.begin(), 256, problem.level_codes.emplace_back().begin());
  problem.border_codes.push_back(codes.back());
}

}  // namespace

simd::KernelTable<ImageKernelEntry> get_image_kernels() { return image_kernels; }

ImageProblem::ImageProblem(const ResizeProblem& resize_problem, ColorTransform color_transform,
                           std::span<const double> border_levels, TensorSpec output_spec,
                           transfer::Transfer::Options options, const HardwareConfig& hardware)
    : ResizeProblem(resize_problem),
      color(std::move(color_transform)),
      output(std::move(output_spec)),
      transfer_options(std::move(options)),
      geometry(*this, source),
      is_exact(has_direct_levels(input) && (batch_size > 0 || !geometry.is_resized())) {
  for (int channel = 0; channel < color.get_channel_count(); ++channel)
    border_values.push_back(color.normalize_level(channel, border_levels[channel]));
  using enum Interpolation;
  // Every filter copies an image that is not resized.
  if (is_exact && batch_size == 0) interpolation = bilinear;
  const bool is_enlarged = batch_size == 0 && geometry.scaled_rect.width >= source.width &&
                           geometry.scaled_rect.height >= source.height;
  has_two_taps =
      input.format->depth == 8 &&
      (interpolation == bilinear || interpolation == nearest || (is_enlarged && !is_cubic()));
  const std::vector<int>& axes = transfer_options.source_axes;
  is_interleaved = axes[plan_tiles(output).boxes.back().digits.back().axis] == channel_axis;

  if ((output.type != Type::int8 && output.type != Type::uint8) ||
      transfer_options.encoding.rounding != Rounding::even ||
      (output.quantization.per_channel() && axes[output.quantization.axis] != channel_axis))
    return;
  for (int channel = 0; channel < color.get_channel_count(); ++channel)
    encode_levels(*this, channel, hardware);
  code_coefficients = color.find_code_coefficients(output, level_codes, is_exact, hardware);
}

}  // namespace tessera::image
