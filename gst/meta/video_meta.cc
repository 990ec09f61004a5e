#include "meta/video_meta.h"

#include <gst/allocators/allocators.h>
#include <gst/video/video.h>
#include <unistd.h>

#include <algorithm>
#include <utility>

namespace tessera::gst {
namespace {

/// How a driver or a codec may pad a frame.
struct PaddingRule {
  /// Of the width in pixels, which pads all planes in proportion.
  int64_t width_alignment;
  /// Of each plane's stride, in bytes.
  int64_t stride_alignment;
  int64_t height_alignment;
};

/// Describes the layout that `rule` gives, if it has `bytes` and moves any sample from `layout`.
std::optional<std::string> match_padding(const PaddingRule& rule, const FrameLayout& layout,
                                         size_t bytes) {
  FrameSpec padded = layout.spec;
  padded.width = round_up(padded.width, rule.width_alignment);
  padded.height = round_up(padded.height, rule.height_alignment);
  std::vector<int64_t> strides;
  size_t offset = 0;
  bool moves_samples = false;
  for (int plane = 0; plane < padded.format->plane_count(); ++plane) {
    // row_bytes() leaves out the last pixel's alpha or padding byte.
    const int64_t pixel_bytes =
        padded.format->plane_count() == 1 ? padded.format->components[0].step : 1;
    strides.push_back(
        round_up(round_up(padded.row_bytes(plane), pixel_bytes), rule.stride_alignment));
    moves_samples |= strides.back() != layout.strides[plane] || offset != layout.offsets[plane];
    offset += strides.back() * padded.rows(plane);
  }
  if (offset != bytes || !moves_samples) return std::nullopt;
  return text::concat(strides.size() > 1 ? "strides of " : "a stride of ",
                      text::join(strides, ", "), " bytes and ", padded.height, " rows");
}

std::optional<std::string> find_padding(const FrameLayout& layout, size_t bytes) {
  for (const int64_t height_alignment : {1, 2, 8, 16, 32, 64}) {
    for (const int64_t alignment : {4, 8, 16, 32, 64, 128, 256, 512}) {
      for (const PaddingRule& rule : {PaddingRule{alignment, 4, height_alignment},
                                      PaddingRule{1, alignment, height_alignment}}) {
        if (auto description = match_padding(rule, layout, bytes)) return description;
      }
    }
  }
  return std::nullopt;
}

FieldOrder read_field_order(GstBuffer* buffer, const FrameLayout& from_caps) {
  const bool is_flagged = GST_BUFFER_FLAG_IS_SET(buffer, GST_VIDEO_BUFFER_FLAG_INTERLACED);
  if (from_caps.has_mixed_interlacing && !is_flagged) return FieldOrder::progressive;
  // A source that sets neither flag states no order, and gets the top field.
  const bool is_bottom_first = from_caps.has_flagged_field_order && is_flagged &&
                               !GST_BUFFER_FLAG_IS_SET(buffer, GST_VIDEO_BUFFER_FLAG_TFF);
  return is_bottom_first ? FieldOrder::bottom_first : from_caps.spec.field_order;
}

/// GstVideoFormat has no Bayer formats, so a source describes such a frame as encoded or as grey.
bool matches_meta_format(const PixelFormat& format, std::string_view meta_name) {
  if (meta_name == format.name || meta_name == "DMA_DRM") return true;
  return format.is_bayer() &&
         (meta_name == "ENCODED" || meta_name == "UNKNOWN" || meta_name.starts_with("GRAY"));
}

}  // namespace

FrameLayout read_video_metas(GstBuffer* buffer, const FrameLayout& from_caps) {
  FrameLayout layout = from_caps;
  FrameSpec& spec = layout.spec;
  spec.field_order = read_field_order(buffer, from_caps);
  const GstVideoCropMeta* crop = gst_buffer_get_video_crop_meta(buffer);
  // pipewiresrc attaches a crop of 0x0 to frames that have none.
  if (crop != nullptr && crop->width == 0 && crop->height == 0) crop = nullptr;
  const GstVideoMeta* meta = gst_buffer_get_video_meta(buffer);
  // The default meta of an encoded format has no plane, and so says nothing.
  if (meta != nullptr && (meta->n_planes > 0 || !spec.format->is_bayer())) {
    const GstVideoFormatInfo* format = gst_video_format_get_info(meta->format);
    const std::string_view name = format != nullptr ? format->name : "unknown";
    // With a crop, the caps may give its size rather than the stored frame's.
    if (crop != nullptr) {
      spec.width = meta->width;
      spec.height = meta->height;
    }
    if (!matches_meta_format(*spec.format, name) || meta->width < spec.width ||
        meta->height < spec.height || std::cmp_less(meta->n_planes, spec.format->plane_count())) {
      throw_error("its video meta says ", name, ' ', meta->width, 'x', meta->height, " in ",
                  meta->n_planes, " planes, but the caps say ", spec.format->name, ' ',
                  from_caps.spec.width, 'x', from_caps.spec.height);
    }
    std::copy_n(meta->offset, layout.offsets.size(), layout.offsets.begin());
    std::copy_n(meta->stride, layout.strides.size(), layout.strides.begin());
    layout.default_bytes = 0;
  }
  if (crop != nullptr) {
    spec.crop = {crop->x, crop->y, crop->width, crop->height};
    spec.validate();
    if (crop->width == layout.image.width && crop->height == layout.image.height)
      layout.image = *spec.crop;
  }
  return layout;
}

void check_oversized_frame(GstBuffer* buffer, const FrameLayout& layout) {
  const size_t bytes = gst_buffer_get_size(buffer);
  // A DMA-buf is a whole number of pages, which may hold a small frame many times.
  if (gst_is_fd_memory(gst_buffer_peek_memory(buffer, 0)) &&
      std::cmp_equal(bytes, round_up(layout.default_bytes, sysconf(_SC_PAGESIZE)))) {
    return;
  }
  const size_t frame_count = bytes / layout.default_bytes;
  std::vector<std::string> causes;
  if (frame_count > 1) {
    causes.push_back(
        text::concat("it holds ", frame_count, " frames; split them with rawvideoparse"));
  }
  if (const auto padding = find_padding(layout, bytes)) {
    causes.push_back(text::concat("it probably has ", *padding,
                                  "; its source must add a GstVideoMeta, ",
                                  "or set plane-strides and plane-offsets on rawvideoparse"));
  }
  // Raw sensors pad their rows by many other rules, and often attach no meta.
  if (causes.empty() && layout.spec.format->is_bayer() &&
      std::cmp_greater_equal(bytes - layout.default_bytes, layout.spec.height)) {
    causes.emplace_back("its rows may be padded; its source must add a GstVideoMeta");
  }
  if (causes.empty()) return;
  throw_error("the buffer has ", bytes, " bytes and no video meta, but a ",
              layout.spec.format->name, " frame of ", layout.spec.width, 'x', layout.spec.height,
              " has ", layout.default_bytes, ": ", text::join(causes, ". Or "));
}

}  // namespace tessera::gst
