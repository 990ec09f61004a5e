#include "overlay/frame_blender.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "tessera/tensor/error.h"

namespace tessera::gst::overlay {
namespace {

using Weights = std::array<uint16_t, 4>;

bool has_constant_pixel_stride(const GstVideoFormatInfo& format) {
  return format.pixel_stride[0] > 0 &&
         (format.flags & (GST_VIDEO_FORMAT_FLAG_COMPLEX | GST_VIDEO_FORMAT_FLAG_TILED)) == 0;
}

/// Whether each sample is a byte, at a constant stride, and covers at most 2x2 pixels.
bool has_byte_components(const GstVideoFormatInfo& format) {
  for (guint index = 0; index < format.n_components; ++index) {
    if (format.depth[index] != 8 || format.pixel_stride[index] < 1 ||
        format.pixel_stride[index] > 4 || format.w_sub[index] > 1 || format.h_sub[index] > 1) {
      return false;
    }
  }
  // GStreamer's table exchanges the chroma offsets of VYUY.
  return has_constant_pixel_stride(format) && format.format != GST_VIDEO_FORMAT_VYUY;
}

std::array<Weights, GST_VIDEO_MAX_COMPONENTS> compute_weights(const GstVideoInfo& info) {
  constexpr Weights alpha{256, 0, 0, 0};
  const bool is_limited = info.colorimetry.range == GST_VIDEO_COLOR_RANGE_16_235;
  const uint16_t black = is_limited ? 16 : 0;
  const uint16_t luma_gain = is_limited ? 220 : 256;
  if (GST_VIDEO_INFO_IS_RGB(&info))
    return {{{black, luma_gain, 0, 0}, {black, 0, luma_gain, 0}, {black, 0, 0, luma_gain}, alpha}};
  double kr = 0;
  double kb = 0;
  if (!gst_video_color_matrix_get_Kr_Kb(info.colorimetry.matrix, &kr, &kb))
    gst_video_color_matrix_get_Kr_Kb(GST_VIDEO_COLOR_MATRIX_BT601, &kr, &kb);
  // Green takes the rounding error, so that grey stays neutral and no sum leaves 16 bits.
  const auto round_weights = [](uint16_t offset, double red, double blue, int sum) {
    const auto r = static_cast<uint16_t>(std::lround(red));
    const auto b = static_cast<uint16_t>(std::lround(blue));
    return Weights{offset, r, static_cast<uint16_t>(sum - r - b), b};
  };
  const double chroma_gain = is_limited ? 112 : 127;
  return {round_weights(black, kr * luma_gain, kb * luma_gain, luma_gain),
          round_weights(128, -chroma_gain * kr / (1 - kb), chroma_gain, 0),
          round_weights(128, chroma_gain, -chroma_gain * kb / (1 - kr), 0), alpha};
}

/// The mean of each byte.
uint32_t average_pixels(uint32_t a, uint32_t b) { return (a | b) - (((a ^ b) & 0xfefefefe) >> 1); }

/// All of its arithmetic is in 16 bits, so that the compiler vectorises it.
template <ptrdiff_t sample_stride>
void blend_rows(const uint32_t* __restrict source, ptrdiff_t source_stride,
                uint8_t* __restrict target, ptrdiff_t target_stride, int width, int height,
                Weights weights) {
  for (int y = 0; y < height; ++y, source += source_stride, target += target_stride) {
    for (int x = 0; x < width; ++x) {
      const auto alpha_red = static_cast<uint16_t>(source[x] >> 16);
      const auto green_blue = static_cast<uint16_t>(source[x]);
      const auto alpha = static_cast<uint16_t>(alpha_red >> 8);
      const auto value = static_cast<uint16_t>(alpha * weights[0] + (alpha_red & 255) * weights[1] +
                                               (green_blue >> 8) * weights[2] +
                                               (green_blue & 255) * weights[3] + 128);
      uint8_t& sample = target[x * sample_stride];
      const auto product = static_cast<uint16_t>(sample * (255 - alpha) + 128);
      const auto quotient = static_cast<uint16_t>(product + (product >> 8));
      sample = static_cast<uint8_t>(
          std::min<int16_t>(static_cast<int16_t>((value >> 8) + (quotient >> 8)), 255));
    }
  }
}

}  // namespace

bool FrameBlender::supports_format(const GstVideoFormatInfo& format) {
  return format.unpack_func != nullptr && !GST_VIDEO_FORMAT_INFO_HAS_PALETTE(&format);
}

FrameBlender::FrameBlender(GstBuffer* buffer, const GstVideoInfo& info)
    : has_byte_components_(has_byte_components(*info.finfo)), weights_(compute_weights(info)) {
  const GstVideoMeta* meta = gst_buffer_get_video_meta(buffer);
  if (meta != nullptr &&
      (meta->format != GST_VIDEO_INFO_FORMAT(&info) || meta->n_planes != info.finfo->n_planes ||
       std::cmp_less(meta->width, info.width) || std::cmp_less(meta->height, info.height))) {
    throw_error("its video meta contradicts the caps");
  }
  if (meta == nullptr && gst_buffer_get_size(buffer) < info.size)
    throw_error("it has ", gst_buffer_get_size(buffer), " bytes, but must have ", info.size);
  // As in preproc, a crop of the caps' size is the image that the results are measured in.
  if (const GstVideoCropMeta* crop = gst_buffer_get_video_crop_meta(buffer);
      crop != nullptr && meta != nullptr && std::cmp_equal(crop->width, info.width) &&
      std::cmp_equal(crop->height, info.height)) {
    origin_x_ = static_cast<int>(std::min(crop->x, meta->width) >> info.finfo->w_sub[1]
                                                                       << info.finfo->w_sub[1]);
    origin_y_ = static_cast<int>(std::min(crop->y, meta->height) >> info.finfo->h_sub[1]
                                                                        << info.finfo->h_sub[1]);
  }
  const int flags = int{GST_MAP_READWRITE} | GST_VIDEO_FRAME_MAP_FLAG_NO_REF;
  if (!gst_video_frame_map(&frame_, &info, buffer, static_cast<GstMapFlags>(flags)))
    throw_error("it cannot be mapped for writing");
  if (meta != nullptr && !has_whole_planes()) {
    gst_video_frame_unmap(&frame_);
    throw_error("its video meta describes planes that are outside its memory");
  }
}

bool FrameBlender::has_whole_planes() const {
  const GstVideoFormatInfo& format = *frame_.info.finfo;
  if (GST_VIDEO_FORMAT_INFO_IS_TILED(&format)) return true;
  for (guint component = 0; component < format.n_components; ++component) {
    const GstMapInfo& map = frame_.map[format.plane[component]];
    // An allocator's own map function may not describe its memory.
    if (map.data == nullptr) continue;
    const ptrdiff_t first = GST_VIDEO_FRAME_COMP_DATA(&frame_, component) - map.data;
    const ptrdiff_t last_row = ptrdiff_t{GST_VIDEO_FRAME_COMP_HEIGHT(&frame_, component) - 1} *
                               GST_VIDEO_FRAME_COMP_STRIDE(&frame_, component);
    const ptrdiff_t last_column = ptrdiff_t{GST_VIDEO_FRAME_COMP_WIDTH(&frame_, component) - 1} *
                                  format.pixel_stride[component];
    if (first + std::min<ptrdiff_t>(last_row, 0) < 0 ||
        std::cmp_greater_equal(first + std::max<ptrdiff_t>(last_row, 0) + last_column, map.size)) {
      return false;
    }
  }
  return true;
}

void FrameBlender::blend(Layer&& layer) {
  layer.bounds.x += origin_x_;
  layer.bounds.y += origin_y_;
  if (!has_byte_components_) return blend_with_library(std::move(layer));
  subsampled_.clear();
  for (guint component = 0; component < frame_.info.finfo->n_components; ++component)
    blend_component(layer, static_cast<int>(component));
}

void FrameBlender::blend_with_library(Layer&& layer) {
  // A view of the layer's columns spares it the rest of each row.
  GstVideoFrame view = frame_;
  const GstVideoFormatInfo& format = *frame_.info.finfo;
  if (has_constant_pixel_stride(format)) {
    // Whole chroma samples, at the alignment that the unpack functions have in a whole frame.
    const int left = GST_ROUND_DOWN_16(layer.bounds.x);
    const int right = GST_ROUND_UP_16(layer.bounds.x + layer.bounds.width);
    view.info.width = std::min(right, frame_.info.width) - left;
    if (view.info.width <= 0) return;
    for (guint component = 0; component < format.n_components; ++component) {
      const guint plane = format.plane[component];
      view.data[plane] =
          static_cast<uint8_t*>(frame_.data[plane]) +
          ptrdiff_t{left >> format.w_sub[component]} * format.pixel_stride[component];
    }
    layer.bounds.x -= left;
  }
  const Composition composition(gst_video_overlay_composition_new(nullptr));
  add_rectangle(composition, std::move(layer));
  gst_video_overlay_composition_blend(composition.get(), &view);
}

void FrameBlender::blend_component(const Layer& layer, int component) {
  const GstVideoFormatInfo& format = *frame_.info.finfo;
  const guint x_shift = format.w_sub[component];
  const guint y_shift = format.h_sub[component];
  const int x = layer.bounds.x >> x_shift;
  const int y = layer.bounds.y >> y_shift;
  const ptrdiff_t width = layer.bounds.width >> x_shift;
  const ptrdiff_t height = layer.bounds.height >> y_shift;
  // Both chroma components use the same samples.
  if (x_shift != 0 && subsampled_.empty()) {
    subsampled_.resize(width * height);
    for (ptrdiff_t row = 0; row < height; ++row) {
      const uint32_t* upper = &layer.pixels[(row << y_shift) * layer.bounds.width];
      const uint32_t* lower = upper + size_t{y_shift} * layer.bounds.width;
      uint32_t* __restrict target = &subsampled_[row * width];
      for (ptrdiff_t column = 0; column < width; ++column) {
        target[column] = average_pixels(average_pixels(upper[2 * column], upper[2 * column + 1]),
                                        average_pixels(lower[2 * column], lower[2 * column + 1]));
      }
    }
  }
  const int visible_width =
      std::min<int>(width, GST_VIDEO_FRAME_COMP_WIDTH(&frame_, component) - x);
  const int visible_height =
      std::min<int>(height, GST_VIDEO_FRAME_COMP_HEIGHT(&frame_, component) - y);
  if (visible_width <= 0 || visible_height <= 0) return;
  const ptrdiff_t row_stride = GST_VIDEO_FRAME_COMP_STRIDE(&frame_, component);
  const ptrdiff_t sample_stride = format.pixel_stride[component];
  constexpr std::array kernels{blend_rows<1>, blend_rows<2>, blend_rows<3>, blend_rows<4>};
  kernels[sample_stride - 1](
      x_shift != 0 ? subsampled_.data() : layer.pixels.data(), width,
      GST_VIDEO_FRAME_COMP_DATA(&frame_, component) + y * row_stride + x * sample_stride,
      row_stride, visible_width, visible_height, weights_[component]);
}

}  // namespace tessera::gst::overlay
