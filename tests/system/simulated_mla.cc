// Reads requests by their published offsets, and shares no declaration with the client.

#include "simulated_mla.h"

#include <fcntl.h>
#include <linux/dma-buf.h>
#include <linux/dma-heap.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <cstdarg>
#include <cstring>
#include <map>
#include <mutex>
#include <set>
#include <stdexcept>

namespace tessera::test::simulated_mla {
namespace {

constexpr std::string_view device_path = "/dev/mla";
constexpr std::string_view heap_directory = "/dev/dma_heap/";
constexpr unsigned long submit_sync = 0xC0104D03;

int real_open(const char* path, int flags, mode_t mode = 0) {
  return static_cast<int>(syscall(SYS_openat, AT_FDCWD, path, flags, mode));
}

int real_ioctl(int fd, unsigned long request, void* argument) {
  return static_cast<int>(syscall(SYS_ioctl, fd, request, argument));
}

/// Unlike its number, this stays a file's own after it is closed or duplicated.
using Identity = std::pair<dev_t, ino_t>;

Identity identity_of(int fd) {
  struct stat status{};
  fstat(fd, &status);
  return {status.st_dev, status.st_ino};
}

bool is_open(int fd, Identity identity) { return identity_of(fd) == identity; }

template <typename T>
T get(uint64_t address) {
  T value;
  std::memcpy(&value, reinterpret_cast<const void*>(address), sizeof value);
  return value;
}

template <typename T>
void put(std::vector<std::byte>& reply, size_t offset, T value) {
  std::memcpy(reply.data() + offset, &value, sizeof value);
}

/// The calls return a result, or minus an errno, as the kernel's do.
struct Driver {
  struct File {
    std::string path;
    int fd;
  };

  struct Buffer {
    std::string origin;
    size_t bytes;
    bool is_real;
    int fd;
    /// What has left the CPU's cache.
    std::vector<std::byte> flushed = {};
    /// The directions of the accesses that have started and not ended.
    std::multiset<uint64_t> accesses = {};
  };

  std::optional<int> open(std::string_view path) {
    if (path == device_path) {
      if (!fault_config.present) return -ENOENT;
    } else if (!fault_config.heaps) {
      return {};
    } else if (!path.starts_with(heap_directory) ||
               std::ranges::count(*fault_config.heaps, path.substr(heap_directory.size())) == 0) {
      return -ENOENT;
    }
    if (is_interrupted()) return -EINTR;
    const int fd = memfd_create("simulated-device", MFD_CLOEXEC);
    if (fd < 0) return -errno;
    files[identity_of(fd)] = {std::string(path), fd};
    return fd;
  }

  std::optional<int> ioctl(int fd, unsigned long request, void* argument) {
    const Identity identity = identity_of(fd);
    const auto file = files.find(identity);
    const auto buffer = buffers.find(identity);
    if (file == files.end() && buffer == buffers.end()) return {};
    if (is_interrupted()) return -EINTR;

    if (buffer != buffers.end()) {
      if (request != DMA_BUF_IOCTL_SYNC) return {};
      return sync(fd, buffer->second, *static_cast<dma_buf_sync*>(argument));
    }
    if (file->second.path == device_path && request == submit_sync) {
      return submit(file->second, reinterpret_cast<uintptr_t>(argument));
    }
    if (file->second.path != device_path && request == DMA_HEAP_IOCTL_ALLOC) {
      auto& allocation = *static_cast<dma_heap_allocation_data*>(argument);
      if (allocation.fd != 0 || allocation.heap_flags != 0 || allocation.len == 0 ||
          (allocation.fd_flags & ~DMA_HEAP_VALID_FD_FLAGS) != 0) {
        return violation("a malformed heap allocation");
      }
      const int result = allocate(file->second, allocation.len);
      if (result >= 0) allocation.fd = result;
      return std::min(result, 0);
    }
    return violation("an unknown ioctl", ENOTTY);
  }

  int submit(const File& file, uint64_t submission) {
    const auto request = get<uint64_t>(submission);
    const auto length = get<uint32_t>(submission + 8);
    if (get<uint32_t>(submission + 12) != 0) return violation("a submission's reserved field");
    if (length < 24) return violation("a request shorter than its header");
    if (get<uint32_t>(request + 4) > 3) return violation("unknown command flags");
    if (get<uint64_t>(request + 16) != 0) return violation("a header's reserved field");
    if (fault_config.failure != 0) return -fault_config.failure;

    const auto op = get<uint32_t>(request);
    const std::map<uint32_t, uint32_t> lengths = {{0, 40}, {2, 56}};
    if (!lengths.contains(op)) return violation("an op that is not simulated", EOPNOTSUPP);
    if (length != lengths.at(op)) return violation("a request of the wrong length");
    if (get<uint32_t>(request + length - 4) != 0) return violation("a request's reserved field");

    const auto room = get<uint32_t>(request + length - 8);
    std::vector<std::byte> reply(op == 0 ? 104 : 32);
    if (op == 0) {
      put(reply, 0, fault_config.abi_version);
      put(reply, 40, fault_config.input_alignment);
      put(reply, 48, fault_config.largest_buffer);
    } else {
      const auto bytes = get<uint64_t>(request + 24);
      const auto flags = get<uint32_t>(request + 32);
      const auto alignment = get<uint32_t>(request + 36);
      if (room < reply.size()) return violation("no room for the reply");
      if (bytes == 0 || bytes > fault_config.largest_buffer)
        return violation("a size out of range");
      if (flags > 7) return violation("unknown heap flags");
      if ((alignment & (alignment - 1)) != 0 || alignment % fault_config.input_alignment != 0) {
        return violation("an alignment that an input cannot have");
      }
      if (fault_config.max_buffers != SIZE_MAX && count_open_buffers() >= fault_config.max_buffers)
        return -ENOMEM;
      const int fd = allocate(file, bytes);
      if (fd < 0) return fd;
      put<int32_t>(reply, 0, fd);
      put<uint32_t>(reply, 4, ++last_id);
      // An odd multiple, so that it has no more alignment than CMA guarantees.
      put<uint64_t>(reply, 8,
                    (2 * last_id + 1) * std::bit_ceil(bytes) + fault_config.address_offset);
      put<uint64_t>(reply, 16, buffers[identity_of(fd)].bytes);
      put(reply, 24, flags);
    }
    std::memcpy(reinterpret_cast<void*>(get<uint64_t>(request + length - 16)), reply.data(),
                std::min<size_t>(room, reply.size()));
    return 0;
  }

  int allocate(const File& file, size_t bytes) {
    const size_t page = sysconf(_SC_PAGESIZE);
    dma_heap_allocation_data request{(bytes + page - 1) / page * page, 0, O_RDWR | O_CLOEXEC, 0};
    int fd = -1;
    const int heap = real_open("/dev/dma_heap/system", O_RDONLY | O_CLOEXEC);
    if (heap >= 0) {
      if (real_ioctl(heap, DMA_HEAP_IOCTL_ALLOC, &request) == 0) fd = static_cast<int>(request.fd);
      close(heap);
    } else {
      fd = memfd_create("simulated-buffer", MFD_CLOEXEC);
      if (fd >= 0 && ftruncate(fd, static_cast<off_t>(request.len)) != 0) std::abort();
    }
    if (fd < 0) return -errno;
    ++allocations;
    buffers[identity_of(fd)] = {file.path, request.len, heap >= 0, fd};
    return fd;
  }

  int sync(int fd, Buffer& buffer, dma_buf_sync request) {
    const uint64_t direction = request.flags & DMA_BUF_SYNC_RW;
    if (direction == 0 || (request.flags & ~uint64_t{DMA_BUF_SYNC_VALID_FLAGS_MASK}) != 0) {
      return violation("malformed sync flags");
    }
    if (buffer.is_real && real_ioctl(fd, DMA_BUF_IOCTL_SYNC, &request) != 0) return -errno;
    if ((request.flags & DMA_BUF_SYNC_END) == 0) {
      if (fault_config.sync_start_failure == 0) buffer.accesses.insert(direction);
      return -fault_config.sync_start_failure;
    }

    const auto started = buffer.accesses.find(direction);
    if (started == buffer.accesses.end()) return violation("the end of an access with no start");
    buffer.accesses.erase(started);
    if (fault_config.sync_end_failure == 0 && (direction & DMA_BUF_SYNC_WRITE) != 0) {
      void* pages = mmap(nullptr, buffer.bytes, PROT_READ, MAP_SHARED, fd, 0);
      if (pages == MAP_FAILED) return -errno;
      const auto* start = static_cast<const std::byte*>(pages);
      buffer.flushed.assign(start, start + buffer.bytes);
      munmap(pages, buffer.bytes);
    }
    return -fault_config.sync_end_failure;
  }

  size_t count_open_buffers() const {
    return std::ranges::count_if(buffers, [](const auto& entry) {
      return entry.second.origin == device_path && is_open(entry.second.fd, entry.first);
    });
  }

  bool is_interrupted() { return fault_config.interrupts && ++calls % 2 == 1; }

  int violation(const char* what, int error = EINVAL) {
    violations.emplace_back(what);
    return -error;
  }

  std::mutex mutex;
  FaultConfig fault_config;
  std::map<Identity, File> files;
  std::map<Identity, Buffer> buffers;
  std::vector<std::string> violations;
  size_t allocations = 0;
  uint32_t last_id = 0;
  unsigned calls = 0;
};

/// Never destroyed, since files are opened until the process ends.
Driver& driver() {
  static auto* const instance = new Driver;
  return *instance;
}

template <typename Call>
auto locked(Call&& call) {
  const std::lock_guard lock(driver().mutex);
  return call(driver());
}

int as_libc_result(int result) {
  if (result >= 0) return result;
  errno = -result;
  return -1;
}

}  // namespace

void configure_faults(const FaultConfig& fault_config) {
  locked([&](Driver& driver) { driver.fault_config = fault_config; });
}

Statistics statistics() {
  return locked([&](Driver& driver) {
    Statistics result{.allocations = driver.allocations, .violations = driver.violations};
    for (const auto& [identity, file] : driver.files) {
      result.open_files += file.path == device_path && is_open(file.fd, identity);
    }
    result.open_buffers = driver.count_open_buffers();
    return result;
  });
}

std::string origin_of(int fd) {
  return locked([&](Driver& driver) {
    const auto buffer = driver.buffers.find(identity_of(fd));
    return buffer == driver.buffers.end() ? "" : buffer->second.origin;
  });
}

std::vector<std::byte> read_as_device(int fd, size_t bytes) {
  return locked([&](Driver& driver) {
    const auto buffer = driver.buffers.find(identity_of(fd));
    if (buffer == driver.buffers.end()) throw std::runtime_error("the MLA got a foreign buffer");
    if (!buffer->second.accesses.empty()) throw std::runtime_error("the CPU's access is open");
    std::vector<std::byte> seen = buffer->second.flushed;
    seen.resize(bytes);
    return seen;
  });
}

}  // namespace tessera::test::simulated_mla

using tessera::test::simulated_mla::Driver;
namespace simulator = tessera::test::simulated_mla;

extern "C" int open(const char* path, int flags, ...) {
  std::va_list arguments;
  va_start(arguments, flags);
  const bool creates = (flags & O_CREAT) != 0 || (flags & O_TMPFILE) == O_TMPFILE;
  const mode_t mode = creates ? va_arg(arguments, mode_t) : 0;
  va_end(arguments);

  const std::string_view name = path;
  if (name == simulator::device_path || name == "/dev/udmabuf" ||
      name.starts_with(simulator::heap_directory)) {
    const auto result = simulator::locked([&](Driver& driver) { return driver.open(name); });
    if (result) return simulator::as_libc_result(*result);
  }
  return simulator::real_open(path, flags, mode);
}

extern "C" int ioctl(int fd, unsigned long request, ...) noexcept {
  std::va_list arguments;
  va_start(arguments, request);
  void* argument = va_arg(arguments, void*);
  va_end(arguments);

  const auto result =
      simulator::locked([&](Driver& driver) { return driver.ioctl(fd, request, argument); });
  return result ? simulator::as_libc_result(*result) : simulator::real_ioctl(fd, request, argument);
}
