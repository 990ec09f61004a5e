#include "memory/heap.h"

#include <fcntl.h>
#include <linux/dma-heap.h>
#include <linux/udmabuf.h>
#include <sys/mman.h>

#include "core/error.h"
#include "tessera/tensor/shape.h"

namespace tessera::gst {
namespace {

constexpr std::string_view heap_directory = "/dev/dma_heap/";

size_t round_to_pages(size_t bytes) { return round_up(bytes, sysconf(_SC_PAGESIZE)); }

class DmaHeap final : public Heap {
 public:
  explicit DmaHeap(std::string_view name)
      : Heap(text::concat(heap_directory, name)), device_(open_device(path(), O_RDONLY)) {}

  Block allocate(size_t bytes) override {
    dma_heap_allocation_data request{};
    request.len = round_to_pages(bytes);
    request.fd_flags = O_RDWR | O_CLOEXEC;
    if (const int error = call_ioctl(device_.get(), DMA_HEAP_IOCTL_ALLOC, &request)) {
      throw_system_error(error, "cannot allocate ", bytes, " bytes from ", path());
    }
    return {Fd(static_cast<int>(request.fd)), request.len};
  }

 private:
  Fd device_;
};

class Udmabuf final : public Heap {
 public:
  Udmabuf() : Heap("/dev/udmabuf"), device_(open_device(path(), O_RDWR)) {}

  Block allocate(size_t bytes) override {
    udmabuf_create request{};
    request.flags = UDMABUF_FLAGS_CLOEXEC;
    request.size = round_to_pages(bytes);

    const Fd pages(memfd_create("tessera", MFD_CLOEXEC | MFD_ALLOW_SEALING));
    int fd = -1;
    if (pages && ftruncate(pages.get(), static_cast<off_t>(request.size)) == 0 &&
        fcntl(pages.get(), F_ADD_SEALS, F_SEAL_SHRINK) == 0) {
      request.memfd = pages.get();
      fd = static_cast<int>(TEMP_FAILURE_RETRY(ioctl(device_.get(), UDMABUF_CREATE, &request)));
    }
    if (fd < 0) {
      const int error = errno;
      throw_system_error(error, "cannot allocate ", bytes, " bytes from ", path(),
                         error == EINVAL ? " (see the udmabuf module's size_limit_mb)" : "");
    }
    return {Fd(fd), request.size};
  }

 private:
  Fd device_;
};

}  // namespace

Fd open_device(const std::string& path, int access) {
  Fd device(static_cast<int>(TEMP_FAILURE_RETRY(open(path.c_str(), access | O_CLOEXEC))));
  if (!device) throw_system_error(errno, "cannot open ", path);
  return device;
}

std::shared_ptr<Heap> open_first_heap(std::initializer_list<std::string_view> names) {
  std::vector<std::string> reasons;
  for (const std::string_view name : names) {
    try {
      if (name == "udmabuf") return std::make_shared<Udmabuf>();
      return std::make_shared<DmaHeap>(name);
    } catch (const ResourceError& error) {
      // A transient shortage must not change which heap is used.
      if (error.is_shortage()) throw;
      reasons.emplace_back(error.what());
    }
  }
  throw ResourceError(ENODEV, Error(text::join(reasons, "; ")));
}

std::shared_ptr<Heap> open_heap(std::string_view name) {
  name = text::trim(name);
  if (name.empty()) {
    // The first four are names of the CMA heap, which depend on the kernel and the device tree.
    return open_first_heap(
        {"default_cma_region", "linux,cma", "reserved", "default-pool", "system", "udmabuf"});
  }
  if (name == "/dev/udmabuf") name = "udmabuf";
  if (name.starts_with(heap_directory)) name.remove_prefix(heap_directory.size());
  if (name.find('/') != std::string_view::npos) {
    throw_error("dma-heap '", name, "' is neither a heap in ", heap_directory, " nor 'udmabuf'");
  }
  return open_first_heap({name});
}

}  // namespace tessera::gst
