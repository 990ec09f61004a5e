// Reads a frame's samples, by the rules that the format's name implies.
#pragma once

#include "tessera/tensor/frame.h"

namespace tessera::reference {

inline int read_sample(const PixelFormat& format, const std::byte* address) {
  const int first = std::to_integer<int>(address[0]);
  if (format.depth == 8) return first;
  const int second = std::to_integer<int>(address[1]);
  const bool is_big_endian = format.name.ends_with("be") || format.name.ends_with("BE");
  const int word = is_big_endian ? 256 * first + second : first + 256 * second;
  return format.name == "P010_10LE" ? word >> 6 : word % (1 << format.depth);
}

}  // namespace tessera::reference
