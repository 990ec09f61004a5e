// preproc's right result, one pixel at a time in double precision.
#pragma once

#include <algorithm>
#include <cmath>
#include <vector>

#include "support/reference_frame.h"
#include "tessera/ops/preproc.h"

namespace tessera::reference {

/// Whether the upright image's rows are the stored frame's columns.
inline bool is_transposed(const FrameSpec& frame) {
  using enum Orientation;
  return std::ranges::contains(std::array{rotate_90, rotate_270, transpose, anti_transpose},
                               frame.orientation);
}

/// Whether the stored x, and the stored y, decrease along the upright axis that they lie on.
inline std::array<bool, 2> find_reversed_axes(const FrameSpec& frame) {
  using enum Orientation;
  return {std::ranges::contains(std::array{rotate_180, rotate_270, flip_horizontal, anti_transpose},
                                frame.orientation),
          std::ranges::contains(std::array{rotate_90, rotate_180, flip_vertical, anti_transpose},
                                frame.orientation)};
}

/// The upright picture's place in an image of `width` x `height`.
inline Rect compute_scaled_rect(const ops::preproc::Params& params, const Rect& source,
                                int64_t width, int64_t height) {
  using ops::preproc::Resize;
  if (params.resize == Resize::stretch) return {0, 0, width, height};
  double display_width = static_cast<double>(source.width) * params.input.pixel_aspect_ratio;
  auto display_height = static_cast<double>(source.height);
  if (is_transposed(params.input)) std::swap(display_width, display_height);
  const double horizontal = width / display_width;
  const double vertical = height / display_height;
  double ratio = params.resize == Resize::crop ? std::max(horizontal, vertical)
                                               : std::min(horizontal, vertical);
  // Ties and whole numbers must not depend on the last bit of the ratio.
  const auto size = [&](double side, double (*round)(double)) {
    return std::max<int64_t>(round(std::round(side * ratio * 1e8) / 1e8), 1);
  };
  if (params.crop_fraction) {
    ratio = horizontal >= vertical ? std::round(width / *params.crop_fraction) / display_width
                                   : std::round(height / *params.crop_fraction) / display_height;
    const int64_t w = size(display_width, floor);
    const int64_t h = size(display_height, floor);
    return {-std::lrint((w - width) / 2.0), -std::lrint((h - height) / 2.0), w, h};
  }
  const int64_t w = size(display_width, rint);
  const int64_t h = size(display_height, rint);
  if (params.resize == Resize::letterbox_corner) return {0, 0, w, h};
  const auto half = [](int64_t spare) { return std::lround(std::floor(spare / 2.0)); };
  return {half(width - w), half(height - h), w, h};
}

/// One axis of one plane.
struct Sampling {
  ops::preproc::Interpolation interpolation;
  /// In pixels of the frame: the part that is resized, and the whole picture.
  int64_t start, length, picture_start, picture_length;
  int64_t resized_length;
  int subsampling;
  bool is_cosited;
  bool is_enlarged;
  bool is_reversed;
  /// Of the rows or columns that are sampled, if the frame is interlaced or Bayer.
  std::optional<int> field_parity = {};
  bool is_bayer = false;

  /// The samples that make pixel `i` of the upright, resized picture, with their weights.
  std::vector<std::pair<int64_t, double>> taps(int64_t i) const {
    using ops::preproc::Interpolation;
    const double ratio = static_cast<double>(length) / resized_length;
    const double luma =
        start + (is_reversed ? length - (i + 0.5) * ratio : (i + 0.5) * ratio) - 0.5;
    double center = is_cosited ? luma / subsampling : (luma + 0.5) / subsampling - 0.5;
    double step = ratio / subsampling;
    const bool reads_picture = subsampling > 1 || is_bayer;
    int64_t minimum = reads_picture ? picture_start / subsampling : start;
    int64_t maximum =
        (reads_picture ? picture_start + picture_length - 1 : start + length - 1) / subsampling;
    if (field_parity) {
      center = (center - *field_parity) / 2;
      step /= 2;
      maximum = std::max(std::floor((maximum - *field_parity) / 2.0), 0.0);
      minimum = std::min<int64_t>(std::ceil((minimum - *field_parity) / 2.0), maximum);
    }
    const auto clamp = [&](int64_t sample) { return std::clamp(sample, minimum, maximum); };
    const auto inside = [&](int64_t sample) {
      return field_parity ? 2 * clamp(sample) + *field_parity : clamp(sample);
    };

    if (interpolation == Interpolation::nearest) {
      return {{inside(std::lround(std::floor(center + 0.5 + (is_reversed ? -1e-9 : 1e-9)))), 1}};
    }
    // OpenCV's INTER_AREA has two taps on a reduced axis if the other axis is enlarged: the source
    // pixel that contains the output pixel's leading edge, and the next. Only the part of the
    // output pixel that lies beyond the first of them goes to the next. In units of 1 /
    // resized_length:
    if (interpolation == Interpolation::area && is_enlarged && subsampling == 1 && !field_parity) {
      const int64_t first = i * length / resized_length;
      // Where the two edges coincide, OpenCV's double arithmetic may select the previous pixel.
      const bool is_previous = i * (1 / (static_cast<double>(resized_length) / length)) < first;
      const int64_t overhang = (i + 1) * length - (first + 1) * resized_length;
      const double weight = static_cast<double>(std::max<int64_t>(overhang, 0)) / length;
      const auto locate = [&](int64_t k) {
        return inside(is_reversed ? start + length - 1 - k : start + k);
      };
      if (is_previous) return {{locate(first - 1), 1}};
      return {{locate(first), 1 - weight}, {locate(first + 1), weight}};
    }
    std::vector<std::pair<int64_t, double>> result;
    double total = 0;
    if (interpolation >= Interpolation::antialias)
      center = std::clamp(center, minimum - 0.5, maximum + 0.5);
    for (auto sample = std::lround(center - 2 * step - 3); sample < center + 2 * step + 3;
         ++sample) {
      const double x = std::abs(sample - center);
      double weight = std::max(1 - x, 0.0);
      if (interpolation == Interpolation::area) {
        weight = std::clamp(step / 2 + 0.5 - x, 0.0, std::min(step, 1.0));
      } else if (interpolation == Interpolation::bicubic) {
        weight = x < 1 ? 1.25 * x * x * x - 2.25 * x * x + 1
                       : (x < 2 ? -0.75 * (x - 1) * (x - 2) * (x - 2) : 0);
      } else if (interpolation == Interpolation::antialias) {
        weight = clamp(sample) == sample ? std::max(1 - x / std::max(step, 1.0), 0.0) : 0;
      } else if (interpolation == Interpolation::antialias_bicubic) {
        const double t = x / std::max(step, 1.0);
        weight = t < 1 ? 1.5 * t * t * t - 2.5 * t * t + 1 : -0.5 * (t - 1) * (t - 2) * (t - 2);
        if (t >= 2 || clamp(sample) != sample) weight = 0;
      }
      if (weight != 0) result.emplace_back(inside(sample), weight);
      total += weight;
    }
    for (auto& tap : result) tap.second /= total;
    return result;
  }
};

/// Red, green, blue and grey in 0..255, unclamped, from components in steps of their depth.
inline std::array<double, 4> convert_color(const FrameSpec& frame,
                                           const std::array<double, 3>& sample) {
  const double white = (1 << frame.format->depth) - 1;
  const double unit = 1 << (frame.format->depth - 8);
  const bool is_full =
      frame.colorimetry.full_range.value_or(frame.format->model != PixelFormat::Model::yuv);
  const auto expand = [&](double value) {
    return is_full ? value / white * 255 : (value / unit - 16) / 219 * 255;
  };
  const auto [a, b, c] = std::array{expand(sample[0]), expand(sample[1]), expand(sample[2])};
  if (frame.format->model == PixelFormat::Model::gray) return {a, a, a, a};
  if (frame.format->model != PixelFormat::Model::yuv) {
    return {a, b, c, 0.299 * a + 0.587 * b + 0.114 * c};
  }
  const double y = a;
  const double u = (sample[1] - 128 * unit) / (is_full ? white : 224 * unit) * 255;
  const double v = (sample[2] - 128 * unit) / (is_full ? white : 224 * unit) * 255;
  const auto matrix = static_cast<size_t>(frame.colorimetry.matrix.value_or(
      frame.height > 576 ? Colorimetry::Matrix::bt709 : Colorimetry::Matrix::bt601));
  const double kr = std::array{0.299, 0.2126, 0.2627, 0.30, 0.212}[matrix];
  const double kb = std::array{0.114, 0.0722, 0.0593, 0.11, 0.087}[matrix];
  const double red = y + 2 * (1 - kr) * v;
  const double blue = y + 2 * (1 - kb) * u;
  return {red, (y - kr * red - kb * blue) / (1 - kr - kb), blue, y};
}

/// One image as unrounded levels of 0..255 in HWC order, before normalisation. An unset side
/// is the frame's. `scaled_rect` replaces the result of compute_scaled_rect().
inline std::vector<double> preproc_levels(const ops::preproc::Params& params,
                                          const FrameView& frame, std::optional<Rect> region = {},
                                          std::optional<Rect> scaled_rect = {}) {
  const PixelFormat& format = *params.input.format;
  const Rect visible = params.input.visible();
  const Rect source =
      visible.intersection(region.value_or(visible)).intersection(params.region.value_or(visible));
  const int64_t width = params.width.value_or(visible.width);
  const int64_t height = params.height.value_or(visible.height);
  const int channels = params.channel_order == ChannelOrder::gray ? 1 : 3;
  std::vector<double> levels(width * height * channels, static_cast<double>(params.border));
  for (size_t i = 0; !params.border_color.empty() && i < levels.size(); ++i) {
    const size_t color = params.channel_order == ChannelOrder::bgr ? 2 - i % 3 : i % 3;
    levels[i] = params.border_color[color % params.border_color.size()];
  }
  if (source.empty()) return levels;

  const Rect picture = scaled_rect.value_or(compute_scaled_rect(params, source, width, height));
  const Rect content_rect = picture.intersection({0, 0, width, height});
  const bool transposes = is_transposed(params.input);
  const auto [reverses_x, reverses_y] = find_reversed_axes(params.input);
  const int64_t resized_width = transposes ? picture.height : picture.width;
  const int64_t resized_height = transposes ? picture.width : picture.height;
  const bool is_enlarged = resized_width > source.width || resized_height > source.height;
  std::vector<std::array<double, 3>> samples(content_rect.width * content_rect.height);
  for (int k = 0; k < format.component_count(); ++k) {
    // Site k of a Bayer frame's 2x2 pattern has the colour of letter k of its name.
    const bool is_bayer = format.is_bayer();
    const PixelFormat::Component component =
        is_bayer ? PixelFormat::Component{0, 0, format.sample_bytes()} : format.components[k];
    const size_t color = is_bayer ? std::string_view("rgb").find(format.name[k]) : k;
    const double share = is_bayer && color == 1 ? 0.5 : 1;
    Sampling stored_x{params.interpolation,
                      source.x,
                      source.width,
                      visible.x,
                      visible.width,
                      resized_width,
                      1 << component.x_shift,
                      params.input.colorimetry.cosited_x.value_or(params.input.height > 576),
                      is_enlarged,
                      reverses_x};
    Sampling stored_y{params.interpolation,
                      source.y,
                      source.height,
                      visible.y,
                      visible.height,
                      resized_height,
                      1 << component.y_shift,
                      params.input.colorimetry.cosited_y,
                      is_enlarged,
                      reverses_y};
    if (params.input.field_order != FieldOrder::progressive) {
      const bool has_odd_row = params.input.height > (1 << component.y_shift);
      stored_y.field_parity = params.input.field_order == FieldOrder::bottom_first && has_odd_row;
    }
    if (is_bayer) {
      stored_x.is_bayer = stored_y.is_bayer = true;
      stored_x.field_parity = k % 2;
      stored_y.field_parity = k / 2;
    }
    const Sampling& horizontal = transposes ? stored_y : stored_x;
    const Sampling& vertical = transposes ? stored_x : stored_y;
    std::vector<std::vector<std::pair<int64_t, double>>> columns(content_rect.width);
    for (int64_t x = 0; x < content_rect.width; ++x)
      columns[x] = horizontal.taps(content_rect.x + x - picture.x);
    for (int64_t y = 0; y < content_rect.height; ++y) {
      for (const auto& [vertical_tap, row_weight] : vertical.taps(content_rect.y + y - picture.y)) {
        for (int64_t x = 0; x < content_rect.width; ++x) {
          for (const auto& [horizontal_tap, weight] : columns[x]) {
            const int64_t row = transposes ? horizontal_tap : vertical_tap;
            const int64_t column = transposes ? vertical_tap : horizontal_tap;
            const std::byte* at =
                frame.row(component.plane, row) + component.offset + column * component.step;
            samples[y * content_rect.width + x][color] +=
                share * row_weight * weight * read_sample(format, at);
          }
        }
      }
    }
  }
  for (int64_t i = 0; i < std::ssize(samples); ++i) {
    const std::array<double, 4> color = convert_color(params.input, samples[i]);
    const int64_t pixel =
        (content_rect.y + i / content_rect.width) * width + content_rect.x + i % content_rect.width;
    for (int k = 0; k < channels; ++k) {
      const int which = channels == 1 ? 3 : params.channel_order == ChannelOrder::bgr ? 2 - k : k;
      levels[pixel * channels + k] = std::clamp(color[which], 0.0, 255.0);
    }
  }
  return levels;
}

/// The real value of a level in `channel`.
inline double normalized(const ops::preproc::Params& params, double level, size_t channel) {
  const double mean = params.mean.empty() ? 0 : params.mean[channel % params.mean.size()];
  const double std = params.std.empty() ? 1 : params.std[channel % params.std.size()];
  return (level / 255 * params.pixel_max.value_or(1) - mean) / std;
}

/// How far results are from the reference, in levels of 255.
struct Deviation {
  double worst = 0;
  double total = 0;
  double signed_total = 0;
  int64_t count = 0;

  void add(double error) {
    worst = std::isnan(error) ? INFINITY : std::max(worst, std::abs(error));
    total += std::abs(error);
    signed_total += error;
    ++count;
  }
  double mean() const { return total / count; }
  double bias() const { return std::abs(signed_total / count); }
  bool is_within_tolerance() const { return worst <= 2 && mean() <= 0.4 && bias() < 0.1; }
};

}  // namespace tessera::reference
