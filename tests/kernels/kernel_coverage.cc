#include "kernel_coverage.h"

namespace tessera::test {

void for_each_target(const std::string& context, const std::function<void()>& body) {
  // Without optimisation, the portable target takes most of the time, so it gets a third of the
  // cases.
  static int call_count = 0;
  const bool skips_portable = !TESSERA_HAS_OPTIMIZED_SIMD && call_count++ % 3 != 0;
  for (const std::string_view target : simd::targets()) {
    if (skips_portable && target == "portable" && simd::targets().size() > 1) continue;
    simd::cap_target(target);
    try {
      body();
    } catch (const Error& error) {
      throw_error(context, " on ", target, ": ", error.what());
    }
  }
}

void KernelCoverage::for_each_forced_kernel(const std::string& context,
                                            const std::function<void()>& body) {
  const auto targets = simd::targets();
  const std::string_view forcing_target = targets[case_index_++ % targets.size()];
  for_each_target(context, [&] {
    case_selections_.clear();
    body();
    if (simd::current_target() != forcing_target) return;
    for (const std::string_view name : names_) {
      simd::force_kernel(name);
      try {
        body();
      } catch (const Error& error) {
        throw_error("forcing ", name, ": ", error.what());
      }
    }
    simd::force_kernel({});
  });
}

bool KernelCoverage::record_plan(const ops::PlanBase& plan) {
  executed_names_.insert_range(plan.get_kernel_names());
  return case_selections_.insert(text::join(plan.get_kernel_names(), " ")).second;
}

void KernelCoverage::expect_complete() const {
  for (const std::string_view name : names_) {
    EXPECT(executed_names_.contains(name), "the kernel ", name, " never ran");
  }
}

}  // namespace tessera::test
