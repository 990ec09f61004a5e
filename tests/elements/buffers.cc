#include "elements/buffers.h"

#include <gst/allocators/allocators.h>
#include <sys/mman.h>

#include <numeric>
#include <random>

namespace tessera::test {
namespace {

GstVideoInfo info_of(const std::string& caps) {
  GstVideoInfo info;
  EXPECT(gst_video_info_from_caps(&info, own(gst_caps_from_string(caps.c_str())).get()), caps);
  return info;
}

std::string tensor_fields(std::string_view dimensions, std::string_view types) {
  return text::concat(",format=static,framerate=30/1,num_tensors=", text::split(types, ",").size(),
                      ",dimensions=(string)\"", dimensions, "\",types=\"", types, "\"");
}

double number_of(const GValue* value) {
  GValue number = G_VALUE_INIT;
  EXPECT(g_value_transform(value, g_value_init(&number, G_TYPE_DOUBLE)));
  return g_value_get_double(&number);
}

}  // namespace

std::string video_caps(std::string_view format, int width, int height, std::string_view more) {
  return text::concat("video/x-raw,framerate=30/1,format=", format, ",width=", width,
                      ",height=", height, more);
}

std::string tensor_caps(std::string_view dimensions, std::string_view types,
                        std::string_view more) {
  return text::concat("other/tensors", tensor_fields(dimensions, types), more);
}

std::string tiled_caps(std::string_view dimensions, std::string_view types, std::string_view layout,
                       std::string_view more) {
  return text::concat("other/x-tiled-tensors", tensor_fields(dimensions, types), ",layout=\"",
                      layout, "\"", more);
}

Bytes noise(size_t size, unsigned seed) {
  std::minstd_rand random(seed);
  Bytes bytes(size);
  for (uint8_t& byte : bytes) byte = random() >> 12;
  return bytes;
}

Bytes ramp(size_t size) {
  Bytes bytes(size);
  std::iota(bytes.begin(), bytes.end(), uint8_t{0});
  return bytes;
}

Bytes from_hex(std::string_view hex) {
  std::string digits(hex);
  std::erase(digits, ' ');
  Bytes bytes;
  for (size_t i = 0; i < digits.size(); i += 2) {
    bytes.push_back(std::stoi(digits.substr(i, 2), nullptr, 16));
  }
  return bytes;
}

size_t frame_bytes(const std::string& caps) { return info_of(caps).size; }

Buffer flat_frame(const std::string& caps, const Bytes& components) {
  const GstVideoInfo info = info_of(caps);
  Bytes bytes(info.size, 0xEE);
  for (size_t c = 0; c < components.size(); ++c) {
    for (int y = 0; y < GST_VIDEO_INFO_COMP_HEIGHT(&info, c); ++y) {
      const size_t row =
          GST_VIDEO_INFO_COMP_OFFSET(&info, c) + y * GST_VIDEO_INFO_COMP_STRIDE(&info, c);
      for (int x = 0; x < GST_VIDEO_INFO_COMP_WIDTH(&info, c); ++x) {
        bytes[row + x * GST_VIDEO_INFO_COMP_PSTRIDE(&info, c)] = components[c];
      }
    }
  }
  return make_buffer(bytes);
}

Buffer make_byte_buffer(const void* data, size_t size) {
  return own(size == 0 ? gst_buffer_new() : gst_buffer_new_memdup(data, size));
}

Buffer join(Buffer first, Buffer second) {
  return own(gst_buffer_append(first.release(), second.release()));
}

Buffer make_fd_buffer(const Bytes& bytes) {
  const int fd = memfd_create("frame", MFD_CLOEXEC);
  EXPECT(write(fd, bytes.data(), bytes.size()) == std::ssize(bytes));
  auto buffer = own(gst_buffer_new());
  gst_buffer_append_memory(
      buffer.get(),
      gst_dmabuf_allocator_alloc(own(gst_dmabuf_allocator_new()).get(), fd, bytes.size()));
  return buffer;
}

Buffer with_video_meta(Buffer buffer, GstVideoFormat format, int width, int height,
                       const std::vector<PlaneAt>& planes) {
  gsize offsets[GST_VIDEO_MAX_PLANES] = {};
  int strides[GST_VIDEO_MAX_PLANES] = {};
  std::ranges::transform(planes, offsets, &PlaneAt::offset);
  std::ranges::transform(planes, strides, &PlaneAt::stride);
  gst_buffer_add_video_meta_full(buffer.get(), GST_VIDEO_FRAME_FLAG_NONE, format, width, height,
                                 planes.size(), offsets, strides);
  return buffer;
}

Buffer with_crop(Buffer buffer, int x, int y, int width, int height) {
  GstVideoCropMeta* crop = gst_buffer_add_video_crop_meta(buffer.get());
  crop->x = x;
  crop->y = y;
  crop->width = width;
  crop->height = height;
  return buffer;
}

Buffer with_region(Buffer buffer, int id, int x, int y, int width, int height, const char* type) {
  gst_buffer_add_video_region_of_interest_meta(buffer.get(), type, x, y, width, height)->id = id;
  return buffer;
}

std::vector<double> get_numbers(const GstStructure* structure, const char* field) {
  const GValue* value = gst_structure_get_value(structure, field);
  EXPECT(value != nullptr, field);
  if (!GST_VALUE_HOLDS_ARRAY(value)) return {number_of(value)};
  std::vector<double> numbers;
  numbers.reserve(gst_value_array_get_size(value));
  for (guint i = 0; i < gst_value_array_get_size(value); ++i) {
    numbers.push_back(number_of(gst_value_array_get_value(value, i)));
  }
  return numbers;
}

std::vector<double> geometry(const Buffer& buffer, const char* field) {
  GstCustomMeta* meta = gst_buffer_get_custom_meta(buffer.get(), "TesseraGeometryMeta");
  EXPECT(meta != nullptr);
  return get_numbers(gst_custom_meta_get_structure(meta), field);
}

}  // namespace tessera::test
