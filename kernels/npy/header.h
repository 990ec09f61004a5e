// The header of a NumPy .npy file, in format versions 1 to 3.
#pragma once

#include <span>

#include "tessera/tensor/spec.h"

namespace tessera::npy {

inline constexpr std::string_view magic = "\x93NUMPY";
/// Enough of a file's start to give its header's size.
inline constexpr size_t preamble_bytes = 12;

struct Header {
  /// The array as NumPy shows it. Booleans are uint8, and a scalar has one axis.
  TensorSpec spec;
  bool is_fortran_order = false;
  bool is_big_endian = false;
};

/// All that goes before the elements of `spec`. Throws an Error if NumPy cannot hold it.
TESSERA_API std::string write_header(const TensorSpec& spec);

/// Throws an Error unless `start`, however short, could be the start of a file.
TESSERA_API void check_magic(std::string_view start);
/// From a file's first preamble_bytes. Throws an Error if they are wrong.
TESSERA_API size_t header_bytes(std::string_view preamble);
/// From a file's first header_bytes(). Throws an Error unless they describe a tensor.
TESSERA_API Header read_header(std::string_view bytes);

}  // namespace tessera::npy
