#include <algorithm>
#include <atomic>

#include "job.h"
#include "tessera/simd/dispatch.h"
#include "tessera/simd/target.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "memory_bandwidth.cc"
#include <hwy/cache_control.h>
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace tessera::bench::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

void pass(const uint8_t* input, int64_t input_size, uint8_t* output, int64_t output_size) {
  constexpr int64_t unit = 256;
  const hn::ScalableTag<uint8_t> d;
  const int64_t reads = input_size / unit;
  const int64_t writes = output_size / unit;
  const int64_t steps = std::max(reads, writes);
  auto even = hn::Zero(d);
  auto odd = hn::Zero(d);
  // Reads and writes are spread evenly among each other, as in a real kernel.
  for (int64_t step = 0, to_read = 0, to_write = 0; step < steps; ++step) {
    to_read += reads;
    if (to_read >= steps) {
#pragma GCC unroll 8
      for (size_t at = 0; at < unit; at += 2 * hn::Lanes(d)) {
        even = hn::Xor(even, hn::LoadU(d, input + at));
        odd = hn::Xor(odd, hn::LoadU(d, input + at + hn::Lanes(d)));
      }
      to_read -= steps;
      input += unit;
    }
    to_write += writes;
    if (to_write >= steps) {
#pragma GCC unroll 16
      for (size_t at = 0; at < unit; at += hn::Lanes(d)) {
        hn::StoreU(hn::Xor(even, odd), d, output + at);
      }
      to_write -= steps;
      output += unit;
    }
  }
  // A volatile store keeps the reads when the output is shorter than a unit.
  [[maybe_unused]] const volatile uint8_t kept = hn::GetLane(hn::Xor(even, odd));
}

}  // namespace tessera::bench::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tessera::bench {

void run_memory_pass(std::span<const std::byte> input, std::span<std::byte> output) {
  static const auto function = TESSERA_DISPATCH(simd::current_target(), pass);
  function(reinterpret_cast<const uint8_t*>(input.data()), std::ssize(input),
           reinterpret_cast<uint8_t*>(output.data()), std::ssize(output));
}

void evict_from_caches(std::span<const std::byte> memory) {
  for (size_t at = 0; at < memory.size(); at += 64) {
#if HWY_ARCH_ARM_A64
    asm volatile("dc civac, %0" : : "r"(&memory[at]) : "memory");
#else
    hwy::FlushCacheline(&memory[at]);
#endif
  }
  std::atomic_thread_fence(std::memory_order_seq_cst);
}

}  // namespace tessera::bench
#endif
