// A copy for a destination that will have left the caches before anything reads it.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>

#ifdef __SSE2__
#include <emmintrin.h>
#endif

namespace tessera::gst {

/// As memcpy, but it does not read the destination into the cache first. Arm cores detect such
/// writes by themselves.
inline void copy_non_temporal(std::byte* destination, const std::byte* source,
                              size_t size) noexcept {
  size_t offset = 0;
#ifdef __SSE2__
  constexpr size_t line_bytes = 64;
  offset = std::min(size, -reinterpret_cast<uintptr_t>(destination) % line_bytes);
  std::memcpy(destination, source, offset);
  for (; size - offset >= line_bytes; offset += line_bytes) {
    const auto* const from = reinterpret_cast<const __m128i_u*>(source + offset);
    auto* const to = reinterpret_cast<__m128i*>(destination + offset);
    for (size_t index = 0; index < line_bytes / sizeof(__m128i); ++index)
      _mm_stream_si128(to + index, _mm_loadu_si128(from + index));
  }
  // Nothing else orders these stores before the buffer's transfer to another thread.
  _mm_sfence();
#endif
  std::memcpy(destination + offset, source + offset, size - offset);
}

}  // namespace tessera::gst
