// Include this before any Highway header. It sets the targets, which must agree in every file.
#pragma once

#include <algorithm>
#include <array>
#include <string_view>

#if defined(__x86_64__) || defined(__i386__)
#define HWY_WANT_AVX3_DL
#define HWY_DISABLED_TARGETS (~TESSERA_X86_TARGETS)
#elif defined(__aarch64__)
// Every 64-bit Arm has NEON, but Highway's run-time check also requires AES, which some lack.
#define HWY_COMPILE_ONLY_STATIC
#define HWY_DISABLED_TARGETS (HWY_SVE | HWY_SVE2 | HWY_SVE_256 | HWY_SVE2_128)
#else
// On 32-bit NEON, Highway's division is approximate and subnormals are flushed, so quantising would
// not be exact. Other CPUs' vector targets are untested.
#define HWY_COMPILE_ONLY_EMU128
#endif
#define HWY_BROKEN_EMU128 0

namespace tessera::simd {

/// Best first. The last is the target that every CPU of the architecture runs.
#ifdef __aarch64__
inline constexpr std::array<std::string_view, 4> target_names{"avx512", "avx2", "sse4", "neon"};
#else
inline constexpr std::array<std::string_view, 4> target_names{"avx512", "avx2", "sse4", "portable"};
#endif

template <typename Function>
Function select_for_target(std::string_view target, const std::array<Function, 4>& functions) {
  return functions[std::ranges::find(target_names, target) - target_names.begin()];
}

}  // namespace tessera::simd

/// The copy of a function in HWY_NAMESPACE for the named target. For use while building a Plan.
#define TESSERA_DISPATCH(target, name)                                                 \
  ::tessera::simd::select_for_target<decltype(&HWY_STATIC_DISPATCH(name))>(            \
      target, {HWY_CHOOSE_AVX3_DL(name), HWY_CHOOSE_AVX2(name), HWY_CHOOSE_SSE4(name), \
               &HWY_STATIC_DISPATCH(name)})
