#include "tessera/image/color_transform.h"

#include <cmath>
#include <numeric>
#include <ranges>

#include "tessera/transfer/reciprocal.h"

namespace tessera::image {
namespace {

using Model = PixelFormat::Model;
using Row = std::array<double, 4>;

/// How much red and blue count towards luma, in the order of Colorimetry::Matrix.
constexpr std::array<std::pair<double, double>, 5> luma_weights{
    {{0.299, 0.114}, {0.2126, 0.0722}, {0.2627, 0.0593}, {0.30, 0.11}, {0.212, 0.087}}};

/// A stored sample's steps to one step of its depth.
double get_sample_unit(const PixelFormat& format) { return 1 << format.get_sample_shift(); }

double get_level_step(const PixelFormat& format) {
  return (1 << (format.depth - 8)) * get_sample_unit(format);
}

double get_white_sample(const PixelFormat& format) {
  return ((1 << format.depth) - 1) * get_sample_unit(format);
}

/// Red, green, blue and grey in 0..255, from the stored components and 1.
std::array<Row, 4> make_color_matrix(const FrameSpec& frame) {
  const PixelFormat& format = *frame.format;
  const double full = 255 / get_white_sample(format);
  const double level = get_level_step(format);
  const bool is_full = frame.colorimetry.full_range == true;
  const double luma = is_full ? full : 255 / (219 * level);
  const double black = is_full ? 0 : 16 * luma;
  if (format.model != Model::yuv) {
    const auto row = [&](double red, double green, double blue) {
      return Row{red * luma, green * luma, blue * luma, 0 - black * level};
    };
    if (format.model == Model::gray)
      return {row(1, 0, 0), row(1, 0, 0), row(1, 0, 0), row(1, 0, 0)};
    const auto [red, blue] = luma_weights[0];
    return {row(1, 0, 0), row(0, 1, 0), row(0, 0, 1), row(red, 1 - red - blue, blue)};
  }
  const auto [red, blue] = luma_weights[static_cast<size_t>(frame.colorimetry.matrix.value())];
  const double green = 1 - red - blue;
  const double chroma = is_full ? full : 255 / (224 * level);
  const auto row = [&](double u, double v) {
    return Row{luma, u * chroma, v * chroma, -(black + 128 * (u + v) * chroma) * level};
  };
  return {row(0, 2 - 2 * red), row(-blue * (2 - 2 * blue) / green, -red * (2 - 2 * red) / green),
          row(2 - 2 * blue, 0), row(0, 0)};
}

}  // namespace

std::vector<int> list_components(const ResizeProblem& problem) {
  const PixelFormat& format = *problem.input.format;
  const bool luma_only = format.model == Model::yuv && problem.channel_order == ChannelOrder::gray;
  std::vector<int> order(luma_only ? 1 : format.component_count());
  std::ranges::iota(order, 0);
  std::ranges::sort(order, {}, [&](int index) {
    const PixelFormat::Component& component = format.components[index];
    return std::tuple(component.plane, component.first_row, index == 3, component.step,
                      component.offset);
  });
  return order;
}

bool has_direct_levels(const FrameSpec& frame) {
  return frame.format->model != Model::yuv && !frame.format->is_bayer() &&
         frame.colorimetry.full_range == true && frame.field_order == FieldOrder::progressive;
}

ColorTransform::ColorTransform(const ResizeProblem& problem, double pixel_max,
                               std::span<const double> mean, std::span<const double> std)
    : order_(problem.channel_order),
      source_depth_(problem.input.format->depth),
      pixel_max_(pixel_max),
      white_(get_white_sample(*problem.input.format)),
      level_step_(get_level_step(*problem.input.format)),
      // The magnitudes of bicubic weights add up to at most 1.375 along each axis.
      max_deviation_(problem.is_cubic() ? 128 * 1.375 * 1.375 : 128) {
  const std::array<Row, 4> matrix = make_color_matrix(problem.input);
  const std::vector<int> components = list_components(problem);
  for (size_t i = 0; i < (order_ == ChannelOrder::gray ? 1 : 3); ++i) {
    const Row& row = matrix[order_ == ChannelOrder::gray  ? 3
                            : order_ == ChannelOrder::bgr ? 2 - i
                                                          : i];
    channels_.push_back({{0, 0, 0, row[3]},
                         mean.empty() ? 0 : mean[i % mean.size()],
                         std.empty() ? 1 : std[i % std.size()]});
    for (size_t k = 0; k < std::min<size_t>(components.size(), 3); ++k)
      channels_[i].weights[k] = row[components[k]];
  }
}

Picture ColorTransform::get_picture() const {
  Picture picture{.channel_order = order_, .source_depth = source_depth_};
  const auto is_identity = [&](const Channel& channel) {
    return channel.mean == 0 && channel.std / pixel_max_ == 1;
  };
  if (std::ranges::all_of(channels_, is_identity)) return picture;
  for (const Channel& channel : channels_) {
    picture.mean.push_back(channel.mean / pixel_max_);
    picture.std.push_back(channel.std / pixel_max_);
  }
  return picture;
}

simd::Normalization ColorTransform::get_normalization(int channel, double white,
                                                      bool is_exact) const noexcept {
  return {static_cast<float>(white / pixel_max_), static_cast<float>(channels_[channel].mean),
          static_cast<float>(channels_[channel].std), is_exact};
}

float ColorTransform::normalize_level(int channel, double level) const noexcept {
  const simd::Normalization normalization = get_normalization(channel, 255, true);
  return (static_cast<float>(level) / normalization.divisor - normalization.mean) /
         normalization.std;
}

Coefficients<float> ColorTransform::get_float_coefficients(bool is_exact) const {
  Coefficients<float> result(channels_.size());
  for (auto [index, channel] : std::views::enumerate(result)) {
    // Levels stay in the samples' own units, so that RGB and grey are not rounded here.
    const Row& row = channels_[index].weights;
    channel.bias = static_cast<float>(row[3] * white_ / 255);
    channel.maximum = static_cast<float>(white_);
    channel.normalization = get_normalization(index, white_, is_exact);
    for (int k = 0; k < 3; ++k) {
      if (row[k] == 0) continue;
      channel.rows[channel.input_count] = k;
      channel.weights[channel.input_count++] = static_cast<float>(row[k] * white_ / 255);
    }
  }
  return result;
}

std::optional<simd::ChannelCoefficients<int16_t>> ColorTransform::convert_to_fixed(
    int channel, double gain, double offset) const {
  Row row = channels_[channel].weights;
  for (int k = 0; k < 3; ++k) row[k] *= level_step_;
  simd::ChannelCoefficients<int16_t> result;
  // Resampled rows are centred on 128.
  const double center = gain * (128 * (row[0] + row[1] + row[2]) + row[3]) + offset;
  double max_magnitude = std::abs(center);
  for (int k = 0; k < 3; ++k) {
    if (row[k] == 0) continue;
    const double weight = gain * row[k];
    max_magnitude += max_deviation_ * std::abs(weight);
    if (std::abs(weight) > 3.99 || max_magnitude > 1020) return {};
    result.rows[result.input_count] = k;
    result.weights[result.input_count++] = static_cast<int16_t>(std::lround(weight * 8192));
  }
  result.bias = static_cast<int16_t>(std::lround(center * 32));
  return result;
}

Coefficients<int16_t> ColorTransform::get_fixed_coefficients(bool is_exact) const {
  Coefficients<int16_t> result;
  for (int index = 0; index < get_channel_count(); ++index) {
    auto& channel = result.emplace_back(convert_to_fixed(index, 1, 0).value());
    channel.maximum = 255 * 32;
    channel.normalization = get_normalization(index, channel.maximum, is_exact);
  }
  return result;
}

Coefficients<uint8_t> ColorTransform::get_unscaled_coefficients(int step) const {
  Coefficients<uint8_t> result;
  for (int index = 0; index < get_channel_count(); ++index) {
    simd::Normalization normalization = get_normalization(index, 255, true);
    if (const auto reciprocal = transfer::find_exact_reciprocal(normalization.divisor, 23)) {
      normalization.reciprocal = {reciprocal->high, reciprocal->low};
    }
    result.push_back({.rows = {index}, .step = step, .normalization = normalization});
  }
  return result;
}

Coefficients<int16_t> ColorTransform::find_code_coefficients(
    const TensorSpec& output, std::span<const LevelCodes> level_codes, bool is_exact,
    const HardwareConfig& hardware) const {
  const int to_signed = output.type == Type::uint8 ? -128 : 0;
  const auto to_fixed = [&](std::byte code) {
    return static_cast<int16_t>(static_cast<int8_t>(std::to_integer<int>(code) + to_signed) * 32);
  };
  std::array<int16_t, 256> samples{};
  for (int level = 0; level < 256; ++level)
    samples[level] = static_cast<int16_t>((level - 128) * 128);
  Coefficients<int16_t> result;
  for (const auto [index, expected] : std::views::enumerate(level_codes)) {
    const double codes_per_unit = 1 / (channels_[index].std * output.quantization.scale(index));
    auto channel = convert_to_fixed(
        index, pixel_max_ / 255 * codes_per_unit,
        output.quantization.zero_point(index) + to_signed - channels_[index].mean * codes_per_unit);
    if (!channel) return {};
    channel->minimum = to_fixed(expected.front());
    channel->maximum = to_fixed(expected.back());
    channel->flips_sign = to_signed != 0;
    result.push_back(*channel);
    if (!is_exact || channel->input_count > 1) continue;
    LevelCodes codes{};
    simd::get_image_microkernels(hardware).fixed_to_codes(&*channel, 1)(
        &*channel, {samples.data(), 0, codes.data(), 256});
    if (codes != expected) return {};
  }
  return result;
}

}  // namespace tessera::image
