// A kernel is one algorithm for a kind of problem. Each kind has one table, in order of preference.
#pragma once

#include <vector>

#include "tessera/simd/hardware.h"

namespace tessera::simd {

template <class Problem, class Kernel>
struct KernelEntry {
  /// Logged, printed by benchmarks, and forced by tests.
  std::string_view name;
  /// A pure function of its arguments.
  bool (*supports_problem)(const Problem& problem, const HardwareConfig& hardware);
  Kernel (*create_kernel)(const Problem& problem, const HardwareConfig& hardware);
  /// For a kernel that needs a target or a CPU feature. It is checked before `supports_problem`.
  bool (*supports_hardware)(const HardwareConfig& hardware) = nullptr;

  bool is_available(const HardwareConfig& hardware) const {
    return supports_hardware == nullptr || supports_hardware(hardware);
  }
};

template <class Entry>
using KernelTable = std::span<const Entry* const>;
using KernelNames = std::vector<std::string_view>;

/// The predicate of a table's last entry.
template <class Problem>
bool supports_any_problem(const Problem&, const HardwareConfig&) {
  return true;
}

/// Returns the first entry that supports `problem`, unless the forced entry does.
template <class Entry, class Problem>
const Entry& select_kernel(KernelTable<Entry> table, const Problem& problem,
                           const HardwareConfig& hardware) {
  const auto is_supported = [&](const Entry* entry) {
    return entry->is_available(hardware) && entry->supports_problem(problem, hardware);
  };
  const auto forced = std::ranges::find(table, hardware.forced_kernel, &Entry::name);
  if (forced != table.end() && is_supported(*forced)) return **forced;
  return **std::ranges::find_if(table, is_supported);
}

}  // namespace tessera::simd
