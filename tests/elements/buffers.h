// Caps and buffers for tests, and ways to read them back.
#pragma once

#include <gst/video/video.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <vector>

#include "core/owned.h"
#include "support/suite.h"

namespace tessera::test {

using gst::own;
using gst::Owned;
using Bytes = std::vector<uint8_t>;
using Floats = std::vector<float>;
using Buffer = Owned<GstBuffer>;

/// `more` starts with a comma.
std::string video_caps(std::string_view format, int width, int height, std::string_view more = {});
std::string tensor_caps(std::string_view dimensions, std::string_view types,
                        std::string_view more = {});
std::string tiled_caps(std::string_view dimensions, std::string_view types, std::string_view layout,
                       std::string_view more = {});

Bytes noise(size_t size, unsigned seed = 1);
/// 0, 1, 2 and so on.
Bytes ramp(size_t size);
/// Spaces are skipped.
Bytes from_hex(std::string_view hex);
/// Of a frame with the default strides.
size_t frame_bytes(const std::string& caps);
/// A frame of one colour in an 8-bit format; components are in GStreamer's order.
Buffer flat_frame(const std::string& caps, const Bytes& components);

Buffer make_byte_buffer(const void* data, size_t size);
template <typename T>
Buffer make_buffer(const std::vector<T>& values) {
  return make_byte_buffer(values.data(), values.size() * sizeof(T));
}
/// With the memories of both.
Buffer join(Buffer first, Buffer second);
/// A memfd in a DMA-buf allocator, which proves plumbing only.
Buffer make_fd_buffer(const Bytes& bytes);

struct PlaneAt {
  size_t offset;
  int stride;
};
Buffer with_video_meta(Buffer buffer, GstVideoFormat format, int width, int height,
                       const std::vector<PlaneAt>& planes);
Buffer with_crop(Buffer buffer, int x, int y, int width, int height);
Buffer with_region(Buffer buffer, int id, int x, int y, int width, int height,
                   const char* type = "thing");

template <typename T = uint8_t>
std::vector<T> read_as(const Buffer& buffer) {
  std::vector<T> values(gst_buffer_get_size(buffer.get()) / sizeof(T));
  gst_buffer_extract(buffer.get(), 0, values.data(), values.size() * sizeof(T));
  return values;
}

/// A number, or an array of them.
std::vector<double> get_numbers(const GstStructure* structure, const char* field);
/// A field of the buffer's TesseraGeometryMeta, read as an application would.
std::vector<double> geometry(const Buffer& buffer, const char* field);

/// NaN equals NaN.
template <typename T>
void expect_values(const std::vector<T>& actual, const std::vector<T>& expected,
                   double tolerance = 0, std::string_view what = {}) {
  EXPECT(actual.size() == expected.size(), what, ": ", actual.size(), " values, not ",
         expected.size());
  for (size_t i = 0; i < actual.size(); ++i) {
    const double a = actual[i];
    const double b = expected[i];
    EXPECT(a == b || std::abs(a - b) <= tolerance || (std::isnan(a) && std::isnan(b)), what,
           ": value ", i, " is ", a, ", not ", b);
  }
}

}  // namespace tessera::test
