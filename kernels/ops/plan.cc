#include <utility>

#include "tessera/ops/plan_impl.h"
#include "tessera/tensor/limits.h"

namespace tessera::ops {
namespace {

/// The quantisation and other labels may differ, since Params can override them.
void check_storage(std::string_view role, const TensorSpec& actual, const TensorSpec& expected) {
  if (&actual == &expected) return;
  const bool is_unnamed = actual.layout.is_unspecified() || expected.layout.is_unspecified();
  const bool has_same_order = is_unnamed ? actual.layout.kind() == expected.layout.kind()
                                         : actual.layout == expected.layout;
  if (actual.shape != expected.shape || actual.type != expected.type || !has_same_order) {
    throw_error("the ", role, " view is ", actual, ", but the Plan's ", role, " is ", expected);
  }
  if (actual.strides != expected.strides)
    throw_error("the ", role, " view has other strides than the Plan's ", expected);
}

void check_disjoint(ConstTensorView input, TensorRequirements input_requirements, TensorView output,
                    TensorRequirements output_requirements) {
  const uintptr_t distance =
      reinterpret_cast<uintptr_t>(output.data()) - reinterpret_cast<uintptr_t>(input.data());
  if (distance < input_requirements.bytes || -distance < output_requirements.bytes)
    throw_error("the input and output views overlap");
}

}  // namespace

std::span<const std::string_view> PlanBase::get_kernel_names() const noexcept {
  return impl_->kernel_names;
}

void PlanBase::add_input(TensorSpec spec) {
  input_requirements_.push_back(spec.requirements());
  inputs_.push_back(std::move(spec));
}

void PlanBase::add_output(TensorSpec spec) {
  output_requirements_.push_back(spec.requirements());
  outputs_.push_back(std::move(spec));
}

void PlanBase::set_impl(std::shared_ptr<PlanImpl> impl, int max_parts) {
  for (const std::string_view name : std::exchange(impl->kernel_names, {})) {
    if (!std::ranges::contains(impl->kernel_names, name)) impl->kernel_names.push_back(name);
  }
  elements_ = impl->element_count;
  parts_ = static_cast<int>(std::clamp<int64_t>(impl->cost / impl->hardware.min_part_cost, 1,
                                                std::clamp(max_parts, 1, impl->max_parts)));
  part_bytes_ = round_up(impl->workspace_bytes, TensorRequirements{}.alignment);
  impl_ = std::move(impl);
}

std::byte* check_workspace(const PlanBase& plan, std::span<std::byte> workspace, Part part) {
  if (part.index < 0 || part.index >= part.count || part.count > plan.parts()) {
    throw_error("part ", part.index, " of ", part.count, " is invalid: the Plan's parts() is ",
                plan.parts());
  }
  const auto [bytes, alignment] = plan.workspace_requirements();
  if (workspace.size() < bytes)
    throw_error("the workspace has ", workspace.size(), " bytes, but the Plan needs ", bytes);
  if (bytes > 0 && reinterpret_cast<uintptr_t>(workspace.data()) % alignment != 0) {
    throw_error("the workspace is not aligned to ", alignment, " bytes; tessera::Memory is");
  }
  return part.index == 0 ? workspace.data() : workspace.data() + bytes / plan.parts() * part.index;
}

void check_output(const PlanBase& plan, TensorView output, size_t index) {
  check_storage("output", output.spec(), plan.output(index));
}

void check_views(const PlanBase& plan, ConstTensorView input, TensorView output, size_t index) {
  check_storage("input", input.spec(), plan.input(index));
  check_output(plan, output, index);
  check_disjoint(input, plan.input_requirements(index), output, plan.output_requirements(index));
}

void check_all_views(const PlanBase& plan, std::span<const ConstTensorView> inputs,
                     std::span<const TensorView> outputs) {
  if (inputs.size() != plan.input_count() || outputs.size() != plan.output_count()) {
    throw_error("there are ", inputs.size(), " input and ", outputs.size(),
                " output views, but the Plan has ", plan.input_count(), " and ",
                plan.output_count());
  }
  for (size_t i = 0; i < inputs.size(); ++i)
    check_storage("input", inputs[i].spec(), plan.input(i));
  for (size_t j = 0; j < outputs.size(); ++j) check_output(plan, outputs[j], j);
  for (size_t i = 0; i < inputs.size(); ++i) {
    for (size_t j = 0; j < outputs.size(); ++j)
      check_disjoint(inputs[i], plan.input_requirements(i), outputs[j],
                     plan.output_requirements(j));
  }
}

void check_tensor_count(size_t count) {
  if (count == 0 || count > limits::tensors_per_buffer) {
    throw_error(count, " tensors are outside the limits of 1 to ", limits::tensors_per_buffer,
                " a buffer");
  }
}

void check_frame(const FrameSpec& spec, const FrameView& frame) {
  if (frame.get_format().name != spec.format->name || frame.get_width() != spec.width ||
      frame.get_height() != spec.height) {
    throw_error("the frame view is ", frame.get_format().name, ' ', frame.get_width(), 'x',
                frame.get_height(), ", but the Plan's frame is ", spec.format->name, ' ',
                spec.width, 'x', spec.height);
  }
}

void TransferImpl::add_transfer(const TensorSpec& source, const TensorSpec& destination,
                                const transfer::Transfer::Options& options) {
  const transfer::Transfer& added = transfers.emplace_back(source, destination, options, hardware);
  kernel_names.append_range(added.get_kernel_names());
  element_count += source.shape.elements();
  cost += source.requirements().bytes + destination.requirements().bytes;
  workspace_bytes = std::max(workspace_bytes, added.get_scratch_bytes());
  if (!added.is_divisible()) max_parts = 1;
}

void run_transfers(const PlanBase& plan, std::span<const ConstTensorView> inputs,
                   std::span<const TensorView> outputs, std::span<std::byte> workspace, Part part) {
  const auto& transfers = PlanImpl::get<TransferImpl>(plan).transfers;
  check_all_views(plan, inputs, outputs);
  std::byte* const scratch = check_workspace(plan, workspace, part);
  for (size_t i = 0; i < transfers.size(); ++i)
    transfers[i].run(inputs[i].data(), outputs[i].data(), scratch, part);
}

}  // namespace tessera::ops
