// Long runs on real DMA-bufs, with flat memory use and descriptor counts: runs inside in-vm.

#include "descriptors.h"
#include "pipeline.h"
#include "support/usage.h"

namespace tessera::test {
namespace {

using gst::own;

/// Every op, with sizes that follow the camera's.
std::string chain() {
  std::string line = "appsrc name=source format=time";
  for (const char* op : {"preproc", "permute permutation=0,2,1,3 layout=NHWC",
                         "quanttess scale=0.01 layout=mla:4x4x3", "detessdequant", "histogram"}) {
    line += text::concat(" ! ", op, " backend=dmabuf max-buffers=2");
  }
  return line;
}

void soak(std::string_view what, int iteration_count,
          const std::function<void(Pipeline&, int)>& iteration) {
  {
    Pipeline pipeline(chain());
    expect_no_growth(what, iteration_count, [&](int index) {
      iteration(pipeline, index);
      pipeline.throw_bus_error();
    });
  }
  expect_no_dmabufs();
}

void set_width(Pipeline& pipeline, int width) {
  const std::string caps = text::concat("video/x-raw,format=NV12,height=8,width=", width);
  gst_app_src_set_caps(GST_APP_SRC(pipeline["source"]),
                       own(gst_caps_from_string(caps.c_str())).get());
}

/// One frame at a time, so that no pool grows by chance.
void pass_frame(Pipeline& pipeline, int width, GstClockTime number) {
  const size_t bytes = width * 12;
  GstBuffer* frame = gst_buffer_new_allocate(nullptr, bytes, nullptr);
  gst_buffer_memset(frame, 0, number, bytes);
  GST_BUFFER_PTS(frame) = number * GST_MSECOND;
  gst_app_src_push_buffer(GST_APP_SRC(pipeline["source"]), frame);
  const auto counts = pipeline.pull_buffer();
  EXPECT(GST_BUFFER_PTS(counts.get()) == number * GST_MSECOND);
  EXPECT(is_real_dmabuf(fd_of(counts.get())));
}

TEST(no_leak_over_many_frames) {
  soak("frames", 20'000, [](Pipeline& pipeline, int index) {
    if (index == 0) set_width(pipeline, 8);
    pass_frame(pipeline, 8, index);
  });
}

TEST(no_leak_over_many_renegotiations) {
  soak("renegotiations", 200, [](Pipeline& pipeline, int index) {
    const int width = 8 + index % 5 * 4;
    set_width(pipeline, width);
    pass_frame(pipeline, width, index);
  });
}

TEST(no_leak_over_many_restarts) {
  soak("restarts", 200, [](Pipeline& pipeline, int index) {
    pipeline.stop();
    set_width(pipeline, 8);
    pipeline.play();
    pass_frame(pipeline, 8, index);
  });
}

}  // namespace
}  // namespace tessera::test
