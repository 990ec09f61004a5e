// Running out of real DMA-bufs and of descriptors: runs inside in-vm, whose settings it changes.

#include <fstream>

#include "descriptors.h"
#include "pipeline.h"

namespace tessera::test {
namespace {

std::string make_launch_line(std::string_view heap) {
  return text::concat("videotestsrc ! video/x-raw,format=NV12,width=64,height=48 ! ", ops[0],
                      " backend=dmabuf dma-heap=", heap);
}

/// `exhaust` returns what keeps the shortage up.
template <typename Exhaust>
void check_error_and_recovery(std::string_view heap, std::string_view message, Exhaust&& exhaust) {
  Pipeline pipeline(make_launch_line(heap));
  pipeline.pull();
  {
    const auto shortage = exhaust();
    expect_error(message, [&] { pipeline.pull_and_hold(12); });
  }
  pipeline.stop();
  pipeline.play();
  EXPECT(is_real_dmabuf(fd_of(pipeline.pull_and_hold(12).back().get())));
}

TEST(reports_descriptor_exhaustion) {
  for (const char* heap : {"system", "udmabuf"}) {
    check_error_and_recovery(heap, "Too many open files", [] { return DescriptorShortage(1); });
  }
}

/// The system heap has no limit short of the whole machine's memory, but udmabuf has.
struct OutOfMemory {
  OutOfMemory() { limit(0); }
  ~OutOfMemory() { limit(64); }
  static void limit(int megabytes) {
    std::ofstream("/sys/module/udmabuf/parameters/size_limit_mb") << megabytes;
  }
};

TEST(reports_an_exhausted_heap) {
  check_error_and_recovery("udmabuf", "18432 bytes from /dev/udmabuf",
                           [] { return OutOfMemory(); });
}

TEST(reports_an_exhausted_heap_for_an_importing_camera) {
  const OutOfMemory out_of_memory;
  expect_error("from /dev/udmabuf", [] {
    Pipeline("v4l2src io-mode=dmabuf-import ! histogram dma-heap=udmabuf").pull();
  });
}

}  // namespace
}  // namespace tessera::test
