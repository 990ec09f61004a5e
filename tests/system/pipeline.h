#pragma once

#include <gst/app/app.h>

#include <string>
#include <vector>

#include "core/owned.h"

namespace tessera::test {

/// A launch line that ends in an appsink, which holds a buffer or two and no more.
class Pipeline {
 public:
  /// `description` is what comes before the appsink. It starts at once.
  explicit Pipeline(const std::string& description, bool start = true);
  Pipeline(const Pipeline&) = delete;
  Pipeline& operator=(const Pipeline&) = delete;
  ~Pipeline() { stop(); }

  void play();
  void stop();
  /// Null at the end of the stream. Throws a bus error as an Error.
  gst::Owned<GstSample> pull();
  gst::Owned<GstBuffer> pull_buffer();
  /// Holding them makes the pool grow.
  std::vector<gst::Owned<GstBuffer>> pull_and_hold(size_t count);

  /// It lives as long as the pipeline.
  GstElement* operator[](const char* name) const;
  /// Of the element named "op".
  std::string active_backend() const;

  /// Drops the other messages.
  void throw_bus_error();

 private:
  gst::Owned<GstElement> pipeline_;
};

/// Each op, named "op", with settings that suit RGB video.
inline constexpr const char* ops[] = {
    "preproc name=op width=96 height=64 type=int8 layout=mla:32x32x3",
    "quanttess name=op layout=mla:32x32x3",
    "permute name=op permutation=0,3,1,2",
    "histogram name=op",
    "quanttess layout=mla:32x32x3 ! detessdequant name=op",
};

std::vector<std::byte> to_bytes(GstBuffer* buffer);

}  // namespace tessera::test
