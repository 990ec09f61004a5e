// A client of /dev/mla, ABI version 2, as include/uapi/linux/simaai/mla.h in SiMa.ai's kernel
// publishes it. Only what allocates memory is declared here.

#include <fcntl.h>

#include <algorithm>
#include <mutex>

#include "core/error.h"
#include "memory/heap.h"

namespace tessera::gst {
namespace {

constexpr uint32_t abi_version = 2;
constexpr uint32_t cached = 1;

struct Submission {
  uint64_t request;
  uint32_t request_bytes;
  uint32_t reserved = 0;
};
constexpr unsigned long submit_sync = _IOWR('M', 3, Submission);

struct Header {
  uint32_t op;
  uint32_t flags = 0;
  uint64_t cookie = 0;
  uint32_t reserved[2] = {};
};

struct ReplyAddress {
  template <typename Reply>
  explicit ReplyAddress(Reply* reply)
      : address(reinterpret_cast<uintptr_t>(reply)), bytes(sizeof(Reply)) {}

  uint64_t address;
  uint32_t bytes;
  uint32_t reserved = 0;
};

struct InfoRequest {
  Header header{0};
  ReplyAddress reply;
};

/// The start of the reply; the driver copies no more than is asked for.
struct Info {
  uint32_t abi_version;
  uint32_t unused[9];
  uint32_t input_alignment;
  uint32_t output_alignment;
  uint64_t largest_buffer;
};

struct AllocRequest {
  Header header{2};
  uint64_t bytes;
  uint32_t flags;
  uint32_t alignment;
  ReplyAddress reply;
};

struct Allocation {
  int32_t fd;
  uint32_t id;
  uint64_t address;
  uint64_t bytes;
  uint32_t flags;
  uint32_t reserved;
};

static_assert(submit_sync == 0xC0104D03 && sizeof(InfoRequest) == 40 && sizeof(Info) == 56 &&
              sizeof(AllocRequest) == 56 && sizeof(Allocation) == 32);

/// Names the two errors that the driver gives its own meaning.
std::string_view explain_error(int error) {
  if (error == EHOSTDOWN) return " (the device has failed)";
  if (error == EOWNERDEAD) return " (this process's context on the device has failed)";
  return "";
}

/// An open /dev/mla. It must be short-lived: the driver limits the number of open files, and lets a
/// runtime reset the device only if no other file is open. A DMA-buf outlives its context.
class MlaContext {
 public:
  static constexpr char path[] = "/dev/mla";

  /// Returns an errno.
  template <typename ProcessorConfig>
  int submit(const ProcessorConfig& request) const noexcept {
    Submission submission{reinterpret_cast<uintptr_t>(&request), sizeof(ProcessorConfig)};
    return call_ioctl(device_.get(), submit_sync, &submission);
  }

 private:
  /// Held while a file is open, so that the process never has two.
  static inline std::mutex mutex_;
  std::lock_guard<std::mutex> lock_{mutex_};
  Fd device_ = open_device(path, O_RDWR);
};

class Mla final : public Heap {
 public:
  Mla() : Heap(MlaContext::path) {
    if (const int error = MlaContext().submit(InfoRequest{.reply = ReplyAddress(&info_)})) {
      throw_system_error(error, path(), " does not answer", explain_error(error));
    }
    if (info_.abi_version != abi_version) {
      throw_system_error(EPROTO, path(), " has ABI version ", info_.abi_version, ", not ",
                         abi_version);
    }
  }

  Block allocate(size_t bytes) override {
    if (bytes > info_.largest_buffer) {
      throw_error("a tensor of ", bytes, " bytes is larger than the MLA's largest buffer, ",
                  info_.largest_buffer, " bytes");
    }
    // The driver ignores the request's alignment, but CMA aligns a block to the order of its size.
    const uint32_t alignment = std::max(info_.input_alignment, 1U);
    Allocation allocation{};
    const AllocRequest request{.bytes = std::max<uint64_t>(bytes, alignment),
                               .flags = cached,
                               .alignment = info_.input_alignment,
                               .reply = ReplyAddress(&allocation)};
    if (const int error = MlaContext().submit(request)) {
      throw_system_error(error, "cannot allocate ", bytes, " bytes from ", path(),
                         explain_error(error));
    }
    Block block{Fd(allocation.fd), allocation.bytes};
    if (allocation.address % alignment != 0) {
      throw_system_error(EPROTO, path(), " needs inputs aligned to ", alignment,
                         " bytes, but allocated address ", allocation.address);
    }
    return block;
  }

 private:
  Info info_{};
};

}  // namespace

std::shared_ptr<Heap> open_mla() {
  try {
    return std::make_shared<Mla>();
  } catch (const ResourceError& no_device) {
    if (no_device.get_errno() != ENOENT) throw;
    try {
      return open_first_heap({"simaai,mla", "simaai,dms"});
    } catch (const ResourceError& no_heap) {
      if (no_heap.is_shortage()) throw;
      throw ResourceError(ENODEV, Error(text::concat(no_device.what(), "; ", no_heap.what())));
    }
  }
}

}  // namespace tessera::gst
