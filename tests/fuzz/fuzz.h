// What the fuzzers share. An Error is a right answer to bad input; anything else is a fault.
#pragma once

#include <cstdio>
#include <cstdlib>
#include <string_view>

#include "tessera/tensor/error.h"

namespace tessera::fuzz {

inline void require(bool condition, const char* promise) {
  if (condition) return;
  std::fprintf(stderr, "broken promise: %s\n", promise);
  std::abort();
}

/// Returns whether `action` ended without an Error.
template <typename Action>
bool accepts(Action&& action) {
  try {
    action();
    return true;
  } catch (const Error& error) {
    require(*error.what() != '\0', "an Error names its cause");
    return false;
  }
}

}  // namespace tessera::fuzz

#define FUZZ(input)                                                         \
  static void fuzz_one(std::string_view);                                   \
  extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) { \
    fuzz_one({reinterpret_cast<const char*>(data), size});                  \
    return 0;                                                               \
  }                                                                         \
  static void fuzz_one(std::string_view input)  // NOLINT(bugprone-macro-parentheses)
