// DMA-bufs for a V4L2 element that captures into its peer's memory.

#include <gst/video/video.h>
#include <linux/videodev2.h>

#include <numeric>
#include <string_view>

#include "core/error.h"
#include "core/log.h"
#include "core/upstream.h"
#include "memory/allocator.h"
#include "memory/output_pool.h"
#include "memory/pool.h"

namespace tessera::gst {
namespace {

/// V4L2's elements say so in a property, and nowhere in their caps or their query.
bool imports_dmabufs(GstElement* element) {
  GObjectClass* type = G_OBJECT_GET_CLASS(element);
  if (g_object_class_find_property(type, "device-fd") == nullptr) return false;
  for (const char* name : {"io-mode", "capture-io-mode"}) {
    GParamSpec* property = g_object_class_find_property(type, name);
    if (property == nullptr || !G_IS_PARAM_SPEC_ENUM(property)) continue;
    int mode = 0;
    g_object_get(element, name, &mode, nullptr);
    const GEnumValue* value = g_enum_get_value(G_PARAM_SPEC_ENUM(property)->enum_class, mode);
    if (value != nullptr && std::string_view(value->value_nick) == "dmabuf-import") return true;
  }
  return false;
}

/// Only the driver knows whether it requires a DMA-buf for each plane, and how it pads them.
struct DriverLayout {
  DriverLayout(int device, FrameSpec frame) {
    v4l2_format format{};
    format.type = V4L2_BUF_TYPE_VIDEO_CAPTURE;
    if (call_ioctl(device, VIDIOC_G_FMT, &format) == 0) {
      frame.height = format.fmt.pix.height;
      sizes = {format.fmt.pix.sizeimage};
      strides[0] = static_cast<int>(format.fmt.pix.bytesperline);
    } else {
      format.type = V4L2_BUF_TYPE_VIDEO_CAPTURE_MPLANE;
      if (const int error = call_ioctl(device, VIDIOC_G_FMT, &format)) {
        throw_system_error(error, "cannot read the camera's format");
      }
      frame.height = format.fmt.pix_mp.height;
      for (int i = 0; i < std::min<int>(format.fmt.pix_mp.num_planes, GST_VIDEO_MAX_PLANES); ++i) {
        offsets[i] = std::reduce(sizes.begin(), sizes.end());
        sizes.push_back(size_t{format.fmt.pix_mp.plane_fmt[i].sizeimage});
        strides[i] = static_cast<int>(format.fmt.pix_mp.plane_fmt[i].bytesperline);
      }
    }
    if (sizes.size() > 1) return;

    // Planes that share a buffer follow each other, and are padded in proportion to the first.
    frame.width = strides[0] / frame.format->sample_bytes();
    for (int i = 1; i < frame.format->plane_count(); ++i) {
      strides[i] = static_cast<int>(frame.row_bytes(i));
      offsets[i] = offsets[i - 1] + strides[i - 1] * frame.rows(i - 1);
    }
  }

  std::vector<size_t> sizes;
  gsize offsets[GST_VIDEO_MAX_PLANES] = {};
  gint strides[GST_VIDEO_MAX_PLANES] = {};
};

}  // namespace

void offer_import_pool(GstPad* sink_pad, GstQuery* allocation, const FrameSpec& frame,
                       const MemorySettings& settings) {
  const auto importer = find_upstream_element(sink_pad, imports_dmabufs);
  if (!importer) return;
  int device = -1;
  g_object_get(importer.get(), "device-fd", &device, nullptr);
  const std::shared_ptr<GstElement> element = own(gst_pad_get_parent_element(sink_pad));

  // The source sets its format after this query, and then configures the pool.
  const auto pool = make_pool({
      .allocator = make_allocator(open_heap(settings.dma_heap)),
      .sizes = [=] { return DriverLayout(device, frame).sizes; },
      .describe =
          [=](GstBuffer* buffer) {
            DriverLayout layout(device, frame);
            gst_buffer_add_video_meta_full(
                buffer, GST_VIDEO_FRAME_FLAG_NONE,
                gst_video_format_from_string(std::string(frame.format->name).c_str()), frame.width,
                frame.height, frame.format->plane_count(), layout.offsets, layout.strides);
          },
      .report =
          [element](const std::exception& error) {
            GST_ELEMENT_ERROR(element.get(), RESOURCE, NO_SPACE_LEFT, ("%s", error.what()),
                              ("in the pool that the source imports"));
          },
  });
  // An element holds only the frame that it is reading.
  gst_query_add_allocation_pool(allocation, pool.get(), 0, 1, 0);
}

}  // namespace tessera::gst
