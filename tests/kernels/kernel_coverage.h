// Runs a case on every SIMD target, and with every kernel that supports it.
#pragma once

#include <functional>
#include <set>

#include "support/suite.h"
#include "tessera/ops/plan.h"
#include "tessera/simd/kernel_table.h"
#include "tessera/simd/target.h"

namespace tessera::test {

/// Calls `body` under each SIMD target, and adds `context` and the target to its failure.
void for_each_target(const std::string& context, const std::function<void()>& body);

/// Forces the entries of some kernel tables, and records the kernels that ran.
class KernelCoverage {
 public:
  template <typename... Entries>
  explicit KernelCoverage(simd::KernelTable<Entries>... tables) {
    for_each_target("listing kernels", [&] {
      const auto add = [&](const auto* entry) {
        if (entry->is_available(simd::get_hardware_config())) names_.insert(entry->name);
      };
      (std::ranges::for_each(tables, add), ...);
    });
  }

  /// Calls check(plan) with the default Plan of each target. On one target, which changes with each
  /// call, it also checks each other Plan that forcing a kernel gives.
  template <typename Plan, typename Params>
  void check_case(const std::string& context, const Params& params,
                  const std::function<void(const Plan&)>& check) {
    for_each_forced_kernel(context, [&] {
      const Plan plan(params);
      if (record_plan(plan)) check(plan);
    });
  }

  /// Fails if an entry that this CPU supports never ran.
  void expect_complete() const;

 private:
  void for_each_forced_kernel(const std::string& context, const std::function<void()>& body);
  /// Returns false if the current case has run these kernels on this target.
  bool record_plan(const ops::PlanBase& plan);

  std::set<std::string_view> names_;
  size_t case_index_ = 0;
  std::set<std::string> case_selections_;
  std::set<std::string_view> executed_names_;
};

}  // namespace tessera::test
