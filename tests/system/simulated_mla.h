// A simulated /dev/mla. The library stands in for open() and ioctl(), so the code under test runs
// unchanged; link it, or name it in LD_PRELOAD. Its buffers are real DMA-bufs where the kernel has
// a system heap, and shared memory elsewhere.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace tessera::test::simulated_mla {

struct FaultConfig {
  bool present = true;
  /// If set, these simulated heaps replace all of /dev/dma_heap and /dev/udmabuf.
  std::optional<std::vector<std::string>> heaps = {};
  uint32_t abi_version = 2;
  uint32_t input_alignment = 8192;
  uint64_t largest_buffer = uint64_t{64} << 20;
  /// Added to each buffer's address, which is otherwise aligned to the order of its size, as in
  /// CMA.
  uint64_t address_offset = 0;
  /// With this many buffers open, allocation fails with ENOMEM.
  size_t max_buffers = SIZE_MAX;
  /// Every other call fails with EINTR.
  bool interrupts = false;
  /// The errno of every request, such as EHOSTDOWN.
  int failure = 0;
  /// The errno of the start, or of the end, of each CPU access.
  int sync_start_failure = 0;
  int sync_end_failure = 0;
};

void configure_faults(const FaultConfig& fault_config);

struct Statistics {
  size_t open_files = 0;
  /// The MLA's buffers that have an open fd.
  size_t open_buffers = 0;
  size_t allocations = 0;
  /// Each request that the driver would refuse, and each unpaired sync.
  std::vector<std::string> violations;
};

Statistics statistics();

/// The path that the buffer was allocated from; empty for a foreign one.
std::string origin_of(int fd);

/// What the MLA would read: the bytes as the last finished write left them, since it sees no cache.
/// Throws if the buffer is foreign or the CPU's access is still open.
std::vector<std::byte> read_as_device(int fd, size_t bytes);

}  // namespace tessera::test::simulated_mla
