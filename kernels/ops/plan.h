// What the Plans of all ops share.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "tessera/tensor/part.h"
#include "tessera/tensor/view.h"

namespace tessera::ops {

using tessera::Part;
struct PlanImpl;

/// Building a Plan validates everything, and throws an Error that names the cause. After that it
/// is immutable, so threads may share it.
///
/// An op's run() throws an Error, before it writes anything, if a view, the workspace or the part
/// does not belong to the Plan. Otherwise it cannot fail.
class TESSERA_API PlanBase {
 public:
  std::span<const TensorSpec> inputs() const noexcept { return inputs_; }
  std::span<const TensorSpec> outputs() const noexcept { return outputs_; }
  size_t input_count() const noexcept { return inputs_.size(); }
  size_t output_count() const noexcept { return outputs_.size(); }
  const TensorSpec& input(size_t i = 0) const noexcept { return inputs_[i]; }
  const TensorSpec& output(size_t i = 0) const noexcept { return outputs_[i]; }
  TensorRequirements input_requirements(size_t i = 0) const noexcept {
    return input_requirements_[i];
  }
  TensorRequirements output_requirements(size_t i = 0) const noexcept {
    return output_requirements_[i];
  }
  /// These throw an Error if `memory` is too short.
  ConstTensorView input_view(std::span<const std::byte> memory, size_t i = 0) const {
    return {inputs_.at(i), input_requirements_[i].bytes, memory};
  }
  TensorView output_view(std::span<std::byte> memory, size_t i = 0) const {
    return {outputs_.at(i), output_requirements_[i].bytes, memory};
  }
  /// For all parts together. Its contents need not be kept between runs.
  TensorRequirements workspace_requirements() const noexcept { return {part_bytes_ * parts_}; }
  /// The logical elements that one run handles.
  int64_t elements() const noexcept { return elements_; }
  /// How many parts the job is worth: 1 for small work, and never above Params::max_parts.
  int parts() const noexcept { return parts_; }

  /// The kernels that the Plan selected, each once. The names are for logs, and may change.
  std::span<const std::string_view> get_kernel_names() const noexcept;

 protected:
  void add_input(TensorSpec spec);
  void add_output(TensorSpec spec);
  /// Completes the Plan.
  void set_impl(std::shared_ptr<PlanImpl> impl, int max_parts);

 private:
  friend PlanImpl;

  std::vector<TensorSpec> inputs_;
  std::vector<TensorSpec> outputs_;
  std::vector<TensorRequirements> input_requirements_;
  std::vector<TensorRequirements> output_requirements_;
  std::shared_ptr<const PlanImpl> impl_;
  int64_t elements_ = 0;
  int parts_ = 1;
  size_t part_bytes_ = 0;
};

template <typename Params>
class BasicPlan : public PlanBase {
 public:
  const Params& params() const noexcept { return params_; }

 protected:
  explicit BasicPlan(Params params) : params_(std::move(params)) {}

 private:
  Params params_;
};

}  // namespace tessera::ops
