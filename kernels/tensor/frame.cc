#include "tessera/tensor/frame.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "tessera/tensor/error.h"
#include "tessera/tensor/limits.h"

namespace tessera {
namespace {

using enum PixelFormat::Model;

constexpr PixelFormat packed_rgb(std::string_view name, std::string_view drm_fourcc) {
  const int step = static_cast<int>(name.size());
  const auto at = [&](char letter) {
    return PixelFormat::Component{0, static_cast<int>(name.find(letter)), step};
  };
  return {name, rgb, {at('R'), at('G'), at('B')}, 8, drm_fourcc};
}

constexpr PixelFormat planar_rgb(std::string_view name) {
  const auto at = [&](char letter) {
    return PixelFormat::Component{static_cast<int>(name.find(letter)), 0, 1};
  };
  return {name, rgb, {at('R'), at('G'), at('B')}};
}

/// `name` is the colours of the first 2x2 sites, and then any depth and byte order.
constexpr PixelFormat bayer_mosaic(std::string_view name) {
  const int depth = name.size() == 4 ? 8 : 10 + (name[5] - '0');
  const int bytes = depth > 8 ? 2 : 1;
  const auto at = [&](char letter, size_t first_site = 0) {
    const int site = static_cast<int>(name.find(letter, first_site));
    return PixelFormat::Component{0, site % 2 * bytes, 2 * bytes, 1, 1, site / 2};
  };
  return {
      name, bayer, {at('r'), at('g'), at('b'), at('g', 2)}, depth, {}, true, name.ends_with("be")};
}

#define TESSERA_BAYER_FORMATS(suffix)                                                    \
  bayer_mosaic("bggr" suffix), bayer_mosaic("gbrg" suffix), bayer_mosaic("grbg" suffix), \
      bayer_mosaic("rggb" suffix)

constexpr std::array formats{
    PixelFormat{"NV12", yuv, {{{0, 0, 1}, {1, 0, 2, 1, 1}, {1, 1, 2, 1, 1}}}, 8, "NV12"},
    PixelFormat{"NV21", yuv, {{{0, 0, 1}, {1, 1, 2, 1, 1}, {1, 0, 2, 1, 1}}}, 8, "NV21"},
    PixelFormat{"NV16", yuv, {{{0, 0, 1}, {1, 0, 2, 1, 0}, {1, 1, 2, 1, 0}}}, 8, "NV16"},
    PixelFormat{"NV24", yuv, {{{0, 0, 1}, {1, 0, 2}, {1, 1, 2}}}, 8, "NV24"},
    PixelFormat{"I420", yuv, {{{0, 0, 1}, {1, 0, 1, 1, 1}, {2, 0, 1, 1, 1}}}, 8, "YU12"},
    PixelFormat{"YV12", yuv, {{{0, 0, 1}, {2, 0, 1, 1, 1}, {1, 0, 1, 1, 1}}}, 8, "YV12"},
    PixelFormat{"Y42B", yuv, {{{0, 0, 1}, {1, 0, 1, 1, 0}, {2, 0, 1, 1, 0}}}, 8, "YU16"},
    PixelFormat{"Y444", yuv, {{{0, 0, 1}, {1, 0, 1}, {2, 0, 1}}}, 8, "YU24"},
    PixelFormat{"YUY2", yuv, {{{0, 0, 2}, {0, 1, 4, 1, 0}, {0, 3, 4, 1, 0}}}, 8, "YUYV"},
    PixelFormat{"UYVY", yuv, {{{0, 1, 2}, {0, 0, 4, 1, 0}, {0, 2, 4, 1, 0}}}, 8, "UYVY"},
    PixelFormat{"YVYU", yuv, {{{0, 0, 2}, {0, 3, 4, 1, 0}, {0, 1, 4, 1, 0}}}, 8, "YVYU"},
    PixelFormat{"P010_10LE", yuv, {{{0, 0, 2}, {1, 0, 4, 1, 1}, {1, 2, 4, 1, 1}}}, 10, "P010"},
    PixelFormat{"I420_10LE", yuv, {{{0, 0, 2}, {1, 0, 2, 1, 1}, {2, 0, 2, 1, 1}}}, 10, {}, true},
    packed_rgb("RGB", "BG24"),
    packed_rgb("BGR", "RG24"),
    packed_rgb("RGBx", "XB24"),
    packed_rgb("BGRx", "XR24"),
    packed_rgb("xRGB", "BX24"),
    packed_rgb("xBGR", "RX24"),
    packed_rgb("RGBA", "AB24"),
    packed_rgb("BGRA", "AR24"),
    packed_rgb("ARGB", "BA24"),
    packed_rgb("ABGR", "RA24"),
    PixelFormat{"ARGB64", rgb, {{{0, 2, 8}, {0, 4, 8}, {0, 6, 8}}}, 16},
    planar_rgb("RGBP"),
    planar_rgb("BGRP"),
    planar_rgb("GBR"),
    PixelFormat{"GRAY8", gray, {{{0, 0, 1}}}, 8, "R8  "},
    PixelFormat{"GRAY16_LE", gray, {{{0, 0, 2}}}, 16, "R16 "},
    PixelFormat{"GRAY16_BE", gray, {{{0, 0, 2}}}, 16, {}, false, true},
    TESSERA_BAYER_FORMATS(""),
    TESSERA_BAYER_FORMATS("10le"),
    TESSERA_BAYER_FORMATS("10be"),
    TESSERA_BAYER_FORMATS("12le"),
    TESSERA_BAYER_FORMATS("12be"),
    TESSERA_BAYER_FORMATS("14le"),
    TESSERA_BAYER_FORMATS("14be"),
    TESSERA_BAYER_FORMATS("16le"),
    TESSERA_BAYER_FORMATS("16be"),
};

#undef TESSERA_BAYER_FORMATS

std::span<const PixelFormat::Component> get_components(const PixelFormat& format) {
  return std::span(format.components).first(format.component_count());
}

}  // namespace

int PixelFormat::plane_count() const noexcept {
  return 1 + std::ranges::max(components, {}, &Component::plane).plane;
}

std::span<const PixelFormat> all_pixel_formats() noexcept { return formats; }

const PixelFormat& pixel_format(std::string_view name) {
  const std::string normalized = text::lower(text::trim(name));
  for (const PixelFormat& format : formats) {
    if (text::lower(format.name) == normalized) return format;
  }
  throw_error("video format '", name, "' is not supported");
}

Colorimetry Colorimetry::usual_for(int64_t height) noexcept {
  const bool is_hd = height > 576;
  return {.matrix = is_hd ? Matrix::bt709 : Matrix::bt601, .cosited_x = is_hd};
}

OrientationSteps decompose_orientation(Orientation orientation) noexcept {
  static constexpr std::array<OrientationSteps, 8> steps{{
      {},
      {.flips_y = true, .transposes = true},
      {.flips_x = true, .flips_y = true},
      {.flips_x = true, .transposes = true},
      {.flips_x = true},
      {.flips_y = true},
      {.transposes = true},
      {.flips_x = true, .flips_y = true, .transposes = true},
  }};
  return steps[std::to_underlying(orientation)];
}

Rect Rect::intersection(const Rect& other) const noexcept {
  const int64_t left = std::max(x, other.x);
  const int64_t top = std::max(y, other.y);
  return {left, top, std::min(x + width, other.x + other.width) - left,
          std::min(y + height, other.y + other.height) - top};
}

void validate_region(const Rect& region) {
  const auto [lowest, highest] = std::minmax({region.x, region.y, region.width, region.height});
  if (region.empty() || lowest < INT32_MIN || highest > INT32_MAX) {
    throw_error("region ", region.x, ',', region.y, ',', region.width, ',', region.height,
                " must be 32-bit numbers, with a width and a height above 0");
  }
}

Rect clip_region(const std::optional<Rect>& region, const Rect& image) {
  const Rect rect = region.value_or(image);
  const Rect clipped = image.intersection(rect);
  if (clipped.empty()) {
    throw_error("region ", rect.width, 'x', rect.height, " at ", rect.x, ',', rect.y,
                " is outside the image of ", image.width, 'x', image.height, " at ", image.x, ',',
                image.y);
  }
  return clipped;
}

void FrameSpec::validate() const {
  if (format == nullptr) throw_error("the frame has no format");
  if (std::min(width, height) < 1 || std::max(width, height) > limits::pixels_per_side) {
    throw_error("a frame of ", width, "x", height, " is outside the limits of 1 to ",
                limits::pixels_per_side, " pixels a side");
  }
  if (format->is_bayer() && std::min(width, height) < 2)
    throw_error("a Bayer frame of ", width, "x", height,
                " lacks a colour; it must be at least 2x2");
  if (format->is_bayer() && field_order != FieldOrder::progressive)
    throw_error("interlaced Bayer video is not supported");
  if (crop && (crop->empty() || crop->x < 0 || crop->y < 0 || crop->width > width - crop->x ||
               crop->height > height - crop->y)) {
    throw_error("the crop of ", crop->width, "x", crop->height, " at ", crop->x, ",", crop->y,
                " is not inside the ", width, "x", height, " frame");
  }
  if (!std::isnormal(pixel_aspect_ratio) || pixel_aspect_ratio < 0) {
    throw_error("pixel-aspect-ratio ", pixel_aspect_ratio, " must be finite and above 0");
  }
}

Colorimetry FrameSpec::resolve_colorimetry() const noexcept {
  Colorimetry resolved = colorimetry;
  const Colorimetry defaults = Colorimetry::usual_for(height);
  if (!resolved.matrix) resolved.matrix = defaults.matrix;
  if (!resolved.cosited_x) resolved.cosited_x = defaults.cosited_x;
  if (!resolved.full_range) resolved.full_range = format->model != yuv;
  return resolved;
}

int64_t FrameSpec::row_bytes(int plane) const noexcept {
  if (format->is_bayer()) return width * format->sample_bytes();
  int64_t bytes = 0;
  for (const PixelFormat::Component& component : get_components(*format)) {
    if (component.plane != plane) continue;
    const int64_t last = component.offset + ((width - 1) >> component.x_shift) * component.step;
    bytes = std::max(bytes, last + format->sample_bytes());
  }
  return bytes;
}

int64_t FrameSpec::rows(int plane) const noexcept {
  if (format->is_bayer()) return height;
  const auto components = get_components(*format);
  const auto component = std::ranges::find(components, plane, &PixelFormat::Component::plane);
  return ((height - 1) >> component->y_shift) + 1;
}

TensorSpec FrameSpec::logical_tensor() const {
  validate();
  const bool deep = format->depth > 8;
  const int channel_count = format->is_bayer() ? 1 : format->component_count();
  return {.shape = {1, visible().height, visible().width, channel_count},
          .type = deep ? Type::uint16 : Type::uint8,
          .layout = Layout::parse("NHWC")};
}

TensorSpec FrameSpec::as_tensor(int64_t row_stride) const {
  TensorSpec spec = logical_tensor();
  if (!format->is_tensor()) throw_error(format->name, " video is not a tensor; use preproc for it");
  const PixelFormat::Component& first = format->components[0];
  const bool is_gray = format->model == gray;
  const int channel_stride =
      is_gray ? format->sample_bytes() : format->components[1].offset - first.offset;
  const Rect rect = visible();
  const auto [flips_x, flips_y, transposes] = decompose_orientation(orientation);
  const int64_t first_x = flips_x ? rect.x + rect.width - 1 : rect.x;
  const int64_t first_y = flips_y ? rect.y + rect.height - 1 : rect.y;
  const int64_t first_row = row_stride < 0 ? (height - 1) * -row_stride : 0;
  Strides strides{
      {0, flips_y ? -row_stride : row_stride, flips_x ? -first.step : first.step, channel_stride},
      first_row + first_y * row_stride + first_x * first.step + first.offset};
  if (transposes) {
    std::swap(strides.bytes[1], strides.bytes[2]);
    spec.shape = {1, rect.width, rect.height, format->component_count()};
  }
  spec.strides = strides;
  if (resolve_colorimetry().full_range == true) {
    spec.quantization.scales = {1.0F / static_cast<float>(type_info(spec.type).largest)};
  } else {
    const int level_step = 1 << (format->depth - 8);
    spec.quantization = {{1.0F / static_cast<float>(219 * level_step)}, {16 * level_step}};
  }
  spec.picture = {.channel_order = is_gray ? ChannelOrder::gray : ChannelOrder::rgb,
                  .is_video = true,
                  .source_depth = format->depth};
  return spec;
}

FrameView::FrameView(const FrameSpec& spec, std::span<const Plane> planes)
    : format_(spec.format), width_(spec.width), height_(spec.height) {
  spec.validate();
  const int count = spec.format->plane_count();
  if (std::ssize(planes) < count) {
    throw_error(spec.format->name, " has ", count, " planes, but the frame has ", planes.size());
  }
  for (int index = 0; index < count; ++index) {
    const Plane& plane = planes_[index] = planes[index];
    const int64_t row = spec.row_bytes(index);
    if (plane.stride < row && plane.stride > -row) {
      throw_error("plane ", index, " has a stride of ", plane.stride, " for rows of ", row,
                  " bytes");
    }
    const int64_t last_row = checked_product(spec.rows(index) - 1, plane.stride);
    const int64_t needed = checked_sum(checked_product(last_row, last_row < 0 ? -1 : 1), row);
    if (std::ssize(plane.memory) < needed) {
      throw_error("plane ", index, " takes ", needed, " bytes, but has ", plane.memory.size());
    }
    first_rows_[index] = plane.memory.data() - std::min<int64_t>(last_row, 0);
  }
}

}  // namespace tessera
