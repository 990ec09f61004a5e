#include "caps/video_caps.h"

#include <gst/video/video.h>

#include <algorithm>
#include <cstring>

#include "core/structure.h"
#include "tessera/tensor/error.h"

namespace tessera::gst {
namespace {

const PixelFormat& read_format(const GstStructure* caps) {
  const std::string format = get_field_text(caps, "format").value_or("");
  if (format != "DMA_DRM") {
    const PixelFormat& found = pixel_format(format);
    if (found.is_bayer() != static_cast<bool>(gst_structure_has_name(caps, bayer_media)))
      throw_error("format ", format, " needs the media type ",
                  found.is_bayer() ? bayer_media : video_media);
    return found;
  }
  const std::string drm_format = get_field_text(caps, "drm-format").value_or("");
  // A fourcc with no modifier is linear.
  const auto found = std::ranges::find(all_pixel_formats(), drm_format, &PixelFormat::drm_fourcc);
  if (!drm_format.empty() && found != all_pixel_formats().end()) return *found;
  throw_error("drm-format '", drm_format,
              "' is not supported; frames must be linear, with no modifier");
}

int64_t read_side(const GstStructure* caps, const char* side) {
  const auto value = get_field_text(caps, side);
  if (!value) throw_error("the caps ", describe(caps), " lack a ", side);
  return text::parse_integer(*value, side);
}

/// GStreamer's parser stores any number in an enum, which C++ may not then read as one.
template <typename Enum>
unsigned read_enum_value(const Enum& stored) {
  unsigned number = 0;
  std::memcpy(&number, &stored, sizeof(stored));
  return number;
}

Colorimetry read_colorimetry(const GstStructure* caps, const FrameSpec& frame) {
  Colorimetry colorimetry = frame.resolve_colorimetry();
  const bool is_yuv = frame.format->model == PixelFormat::Model::yuv;
  if (const auto text = get_field_text(caps, "colorimetry")) {
    // Some converters copy an RGB colorimetry to YUV caps, where it says nothing.
    const auto stated = StatedColorimetry::parse(*text);
    if (!is_yuv || !stated.describes_rgb) stated.apply_to(colorimetry);
  }
  if (!is_yuv) return colorimetry;
  if (const auto text = get_field_text(caps, "chroma-site")) {
    const GstVideoChromaSite site = gst_video_chroma_site_from_string(text::lower(*text).c_str());
    if (site != GST_VIDEO_CHROMA_SITE_UNKNOWN) {
      colorimetry.cosited_x = (site & GST_VIDEO_CHROMA_SITE_H_COSITED) != 0;
      colorimetry.cosited_y = (site & GST_VIDEO_CHROMA_SITE_V_COSITED) != 0;
    } else if (text::lower(*text) != "unknown") {
      throw_error("unknown chroma-site '", *text, "'; use jpeg, mpeg2 or cosited");
    }
  }
  return colorimetry;
}

GstVideoInterlaceMode read_interlacing(const GstStructure* caps, FrameLayout& layout) {
  const std::string mode =
      text::lower(get_field_text(caps, "interlace-mode").value_or("progressive"));
  if (mode == "progressive") return GST_VIDEO_INTERLACE_MODE_PROGRESSIVE;
  if (mode != "interleaved" && mode != "mixed") {
    throw_error("interlace-mode=", mode, " is not supported; deinterlace the video first");
  }
  const std::string order = text::lower(get_field_text(caps, "field-order").value_or("unknown"));
  layout.spec.field_order =
      order == "bottom-field-first" ? FieldOrder::bottom_first : FieldOrder::top_first;
  layout.has_mixed_interlacing = mode == "mixed";
  layout.has_flagged_field_order = order != "bottom-field-first" && order != "top-field-first";
  return gst_video_interlace_mode_from_string(mode.c_str());
}

}  // namespace

std::string make_video_sink_caps(VideoFormats formats) {
  std::vector<std::string_view> names;
  std::vector<std::string_view> bayer_names;
  std::vector<std::string> fourccs;
  for (const PixelFormat& format : all_pixel_formats()) {
    if (formats == VideoFormats::tensors && !format.is_tensor()) continue;
    // A camera's own YUV or RGB has had white balance and gamma, and its Bayer has not.
    if (formats == VideoFormats::color &&
        (format.model == PixelFormat::Model::gray || format.is_bayer()))
      continue;
    (format.is_bayer() ? bayer_names : names).push_back(format.name);
    if (!format.drm_fourcc.empty()) fourccs.push_back(text::concat('"', format.drm_fourcc, '"'));
  }
  // Sides past the limit are accepted here, so that an error can name them.
  constexpr char sizes[] = ", width=" GST_VIDEO_SIZE_RANGE ", height=" GST_VIDEO_SIZE_RANGE
                           ", framerate=" GST_VIDEO_FPS_RANGE;
  const std::string plain = text::concat(", format={", text::join(names, ", "), '}', sizes, "; ");
  const std::string dmabuf = text::concat(video_media, "(memory:DMABuf)");
  const std::string bayer = bayer_names.empty()
                                ? ""
                                : text::concat("; ", bayer_media, ", format={",
                                               text::join(bayer_names, ", "), '}', sizes);
  return text::concat(video_media, plain, dmabuf, plain, dmabuf,
                      ", format=DMA_DRM, drm-format=(string){", text::join(fourccs, ", "), '}',
                      sizes, bayer);
}

FrameLayout read_video_caps(const GstStructure* caps) {
  FrameLayout layout{{&read_format(caps), read_side(caps, "width"), read_side(caps, "height")}};
  FrameSpec& spec = layout.spec;
  spec.colorimetry = read_colorimetry(caps, spec);
  // A ratio of 0/1 is unknown.
  if (int wide = 0, high = 0;
      gst_structure_get_fraction(caps, "pixel-aspect-ratio", &wide, &high) && wide != 0) {
    spec.pixel_aspect_ratio = static_cast<double>(wide) / high;
  }
  const GstVideoInterlaceMode interlace_mode = read_interlacing(caps, layout);
  spec.validate();
  layout.image = spec.visible();

  if (spec.format->is_bayer()) {
    // GstVideoInfo has no Bayer formats. This is the stride of bayer2rgb.
    layout.strides[0] = round_up(spec.width, 4) * spec.format->sample_bytes();
    layout.default_bytes = layout.strides[0] * spec.height;
    return layout;
  }
  GstVideoInfo info;
  gst_video_info_set_interlaced_format(
      &info, gst_video_format_from_string(std::string(spec.format->name).c_str()), interlace_mode,
      spec.width, spec.height);
  std::copy_n(info.offset, layout.offsets.size(), layout.offsets.begin());
  std::copy_n(info.stride, layout.strides.size(), layout.strides.begin());
  layout.default_bytes = info.size;
  return layout;
}

StatedColorimetry StatedColorimetry::parse(std::string_view text) {
  const std::string name = text::lower(text::trim(text));
  if (name == "srgb") return {.full_range = true, .describes_rgb = true};
  GstVideoColorimetry stated{};
  if (!gst_video_colorimetry_from_string(&stated, name.c_str()) ||
      read_enum_value(stated.range) > GST_VIDEO_COLOR_RANGE_16_235 ||
      read_enum_value(stated.matrix) > GST_VIDEO_COLOR_MATRIX_BT2020) {
    throw_error("unknown colorimetry '", text,
                "'; use bt601, bt709, bt2020, or range:matrix:0:0 such ",
                "as 1:4:0:0 (full-range BT.601) and 1:3:0:0 (full-range BT.709)");
  }
  StatedColorimetry result{.describes_rgb = stated.matrix == GST_VIDEO_COLOR_MATRIX_RGB};
  if (stated.range != GST_VIDEO_COLOR_RANGE_UNKNOWN) {
    result.full_range = stated.range == GST_VIDEO_COLOR_RANGE_0_255;
  }
  if (stated.matrix >= GST_VIDEO_COLOR_MATRIX_FCC) {
    using enum Colorimetry::Matrix;
    constexpr std::array in_gstreamer_order{fcc, bt709, bt601, smpte240m, bt2020};
    result.matrix = in_gstreamer_order[stated.matrix - GST_VIDEO_COLOR_MATRIX_FCC];
  }
  return result;
}

void StatedColorimetry::apply_to(Colorimetry& colorimetry) const {
  if (matrix) colorimetry.matrix = matrix;
  if (full_range) colorimetry.full_range = full_range;
}

}  // namespace tessera::gst
