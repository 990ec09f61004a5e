// The slices, ROIs and output sizes that preproc's settings describe.
#pragma once

#include "support/reference_preproc.h"

namespace tessera::reference {

inline Rect get_upright_size(const FrameSpec& frame, const Rect& source) {
  return is_transposed(frame) ? Rect{0, 0, source.height, source.width}
                              : Rect{0, 0, source.width, source.height};
}

/// From the upright image of `source` to the stored frame.
inline Rect map_to_stored(const FrameSpec& frame, const Rect& source, Rect rect) {
  if (is_transposed(frame)) rect = {rect.y, rect.x, rect.height, rect.width};
  const auto [reverses_x, reverses_y] = find_reversed_axes(frame);
  if (reverses_x) rect.x = source.width - (rect.x + rect.width);
  if (reverses_y) rect.y = source.height - (rect.y + rect.height);
  return {source.x + rect.x, source.y + rect.y, rect.width, rect.height};
}

inline std::vector<Rect> list_slices(const ops::preproc::Params& params, const Rect& source) {
  const auto list_intervals = [&](int64_t length, int64_t size) {
    std::vector<std::pair<int64_t, int64_t>> intervals;
    for (int64_t end = size;; end += size - static_cast<int64_t>(params.slice_overlap * size)) {
      intervals.emplace_back(std::max<int64_t>(std::min(end, length) - size, 0),
                             std::min(end, length));
      if (end >= length) return intervals;
    }
  };
  const Rect upright = get_upright_size(params.input, source);
  const ImageSize size = params.slice_size.value();
  std::vector<Rect> slices;
  for (const auto& [top, bottom] : list_intervals(upright.height, size.height)) {
    for (const auto& [left, right] : list_intervals(upright.width, size.width))
      slices.push_back(
          map_to_stored(params.input, source, {left, top, right - left, bottom - top}));
  }
  if (params.slice_whole && slices.size() > 1) slices.push_back(source);
  return slices;
}

inline std::optional<Rect> prepare_roi(const ops::preproc::Params& params, Rect roi) {
  if (roi.width < params.roi_min_size || roi.height < params.roi_min_size) return {};
  const int64_t dx = std::lround(roi.width * params.roi_margin);
  const int64_t dy = std::lround(roi.height * params.roi_margin);
  roi = {roi.x - dx, roi.y - dy, roi.width + 2 * dx, roi.height + 2 * dy};
  if (!params.roi_square) return roi;
  const double ratio = params.input.pixel_aspect_ratio;
  const int64_t width = std::max<int64_t>(roi.width, std::lround(roi.height / ratio));
  const int64_t height = std::max<int64_t>(roi.height, std::lround(roi.width * ratio));
  return Rect{roi.x - (width - roi.width) / 2, roi.y - (height - roi.height) / 2, width, height};
}

/// For Params with both `width` and `height`, or with `short_side` or `long_side`.
class OutputGeometry {
 public:
  /// `source` is the first slice, or else all that is read.
  OutputGeometry(const ops::preproc::Params& params, const Rect& source) : params_(params) {
    if (params.width && params.height) {
      unpadded_ = {*params.width, *params.height};
    } else {
      double width = source.width * params.input.pixel_aspect_ratio;
      auto height = static_cast<double>(source.height);
      if (is_transposed(params.input)) std::swap(width, height);
      const double scale = std::min(params.short_side.value_or(INT32_MAX) / std::min(width, height),
                                    params.long_side.value_or(INT32_MAX) / std::max(width, height));
      const auto round = [&](double side) {
        return std::max<int64_t>(std::lrint(std::round(side * scale * 1e8) / 1e8), 1);
      };
      unpadded_ = {round(width), round(height)};
    }
    const int64_t multiple = params.size_multiple.value_or(1);
    size = {round_up(unpadded_.width, multiple), round_up(unpadded_.height, multiple)};
  }

  Rect compute_scaled_rect(const Rect& source) const {
    const bool fills_unpadded = !params_.width && params_.get_batch_size() == 0;
    if (fills_unpadded && size == unpadded_) return {0, 0, size.width, size.height};
    if (params_.resize == Resize::stretch || params_.resize == Resize::crop)
      return reference::compute_scaled_rect(params_, source, size.width, size.height);
    Rect rect = fills_unpadded ? Rect{0, 0, unpadded_.width, unpadded_.height}
                               : reference::compute_scaled_rect(params_, source, unpadded_.width,
                                                                unpadded_.height);
    if (params_.resize == Resize::letterbox) {
      rect.x = (size.width - rect.width) / 2;
      rect.y = (size.height - rect.height) / 2;
    }
    return rect;
  }

  ImageSize size;

 private:
  ops::preproc::Params params_;
  ImageSize unpadded_;
};

}  // namespace tessera::reference
