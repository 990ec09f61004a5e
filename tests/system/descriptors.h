// What the kernel says about this process's files.
#pragma once

#include <fcntl.h>
#include <gst/allocators/allocators.h>
#include <linux/magic.h>
#include <sys/resource.h>
#include <sys/vfs.h>

#include <fstream>
#include <vector>

#include "core/owned.h"
#include "support/suite.h"

namespace tessera::test {

inline int fd_of(GstBuffer* buffer, guint index = 0) {
  GstMemory* memory = gst_buffer_peek_memory(buffer, index);
  EXPECT(gst_is_dmabuf_memory(memory), "it is ", memory->allocator->mem_type);
  return gst_dmabuf_memory_get_fd(memory);
}

/// GStreamer takes any descriptor's word that it is one.
inline bool is_real_dmabuf(int fd) {
  struct statfs status{};
  return fstatfs(fd, &status) == 0 && status.f_type == DMA_BUF_MAGIC;
}

/// All the DMA-bufs of the machine, with their exporters.
inline std::string dmabuf_listing() {
  std::ifstream file("/sys/kernel/debug/dma_buf/bufinfo");
  return {std::istreambuf_iterator<char>(file), {}};
}

/// A mapping that is left behind keeps its DMA-buf, with no descriptor to show for it.
inline void expect_no_dmabufs() {
  const std::string listing = dmabuf_listing();
  EXPECT(listing.find("Total 0 objects") != std::string::npos, listing);
}

/// While it lives, the process can open only `spare` more files.
class DescriptorShortage {
 public:
  explicit DescriptorShortage(size_t spare) {
    getrlimit(RLIMIT_NOFILE, &usual_);
    const rlimit low{256, usual_.rlim_max};
    setrlimit(RLIMIT_NOFILE, &low);
    while (gst::Fd fd{open("/dev/null", O_RDONLY)}) taken_.push_back(std::move(fd));
    taken_.resize(taken_.size() - spare);
  }
  DescriptorShortage(const DescriptorShortage&) = delete;
  DescriptorShortage& operator=(const DescriptorShortage&) = delete;
  ~DescriptorShortage() { setrlimit(RLIMIT_NOFILE, &usual_); }

 private:
  rlimit usual_{};
  std::vector<gst::Fd> taken_;
};

}  // namespace tessera::test
