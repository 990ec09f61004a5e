// The private half of a Plan, and the checks that every run() starts with.
#pragma once

#include "tessera/ops/plan.h"
#include "tessera/tensor/frame.h"
#include "tessera/transfer/transfer.h"

namespace tessera::ops {

/// Each op derives its own, and fills in these fields before PlanBase::set_impl().
struct PlanImpl {
  template <typename Derived>
  static const Derived& get(const PlanBase& plan) noexcept {
    return static_cast<const Derived&>(*plan.impl_);
  }

  const simd::HardwareConfig hardware = simd::get_hardware_config();
  simd::KernelNames kernel_names;
  int64_t element_count = 0;
  /// The bytes that a plain copy would read and write in the time that a run takes.
  int64_t cost = 0;
  int max_parts = INT32_MAX;
  /// For each part.
  size_t workspace_bytes = 0;
};

// These throw an Error that names the wrong argument.

/// Returns the memory in `workspace` that `part` may write.
std::byte* check_workspace(const PlanBase& plan, std::span<std::byte> workspace, Part part);
void check_output(const PlanBase& plan, TensorView output, size_t index = 0);
/// Also checks that input and output `index` do not overlap.
void check_views(const PlanBase& plan, ConstTensorView input, TensorView output, size_t index = 0);
/// The same for all inputs and outputs, and their counts.
void check_all_views(const PlanBase& plan, std::span<const ConstTensorView> inputs,
                     std::span<const TensorView> outputs);
/// For a Plan's inputs.
void check_tensor_count(size_t count);
void check_frame(const FrameSpec& spec, const FrameView& frame);

/// For an op whose output i is its input i in another order or type.
struct TransferImpl : PlanImpl {
  void add_transfer(const TensorSpec& source, const TensorSpec& destination,
                    const transfer::Transfer::Options& options);

  std::vector<transfer::Transfer> transfers;
};

/// Checks the arguments, and runs the Plan's TransferImpl.
void run_transfers(const PlanBase& plan, std::span<const ConstTensorView> inputs,
                   std::span<const TensorView> outputs, std::span<std::byte> workspace, Part part);

}  // namespace tessera::ops
