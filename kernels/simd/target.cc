#include "tessera/simd/target.h"

#include <atomic>
#include <cstdlib>

#include "tessera/simd/dispatch.h"
#include "tessera/tensor/error.h"

#include <hwy/targets.h>

namespace tessera::simd {
namespace {

/// Highway's bit for each of target_names.
constexpr std::array<int64_t, 4> target_bits{HWY_AVX3_DL, HWY_AVX2, HWY_SSE4,
                                             HWY_ARCH_X86 ? HWY_EMU128 : HWY_STATIC_TARGET};

bool is_built(size_t index) { return (target_bits[index] & HWY_TARGETS) != 0; }

bool is_runnable(size_t index) {
  static const int64_t supported = hwy::SupportedTargets() | HWY_STATIC_TARGET;
  return is_built(index) && (target_bits[index] & supported) != 0;
}

size_t find_best_target(std::string_view cap) {
  const std::string name = text::lower(text::trim(cap));
  bool is_allowed = name.empty();
  for (size_t index = 0; index < target_names.size(); ++index) {
    is_allowed = is_allowed || (is_built(index) && target_names[index] == name);
    if (is_allowed && is_runnable(index)) return index;
  }
  throw_error("TESSERA_SIMD: there is no target '", cap, "'; this CPU has ",
              text::join(targets(), ", "));
}

std::atomic<size_t>& get_current_index() {
  const char* cap = std::getenv("TESSERA_SIMD");
  static std::atomic<size_t> index = find_best_target(cap != nullptr ? cap : "");
  return index;
}

}  // namespace

std::vector<std::string_view> targets() {
  std::vector<std::string_view> names;
  for (size_t index = 0; index < target_names.size(); ++index) {
    if (is_runnable(index)) names.push_back(target_names[index]);
  }
  return names;
}

std::string_view current_target() { return target_names[get_current_index()]; }
void cap_target(std::string_view name) { get_current_index() = find_best_target(name); }

}  // namespace tessera::simd
