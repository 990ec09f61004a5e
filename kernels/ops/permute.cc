#include "tessera/ops/permute.h"

#include <ranges>

#include "tessera/ops/resolve.h"
#include "tessera/tensor/error.h"

namespace tessera::ops::permute {
namespace {

std::vector<int> resolve_axes(std::span<const int64_t> permutation) {
  const auto rank = std::ssize(permutation);
  const auto reject = [&](const auto&... reason) {
    throw_error("permutation ", text::join(permutation, ","), reason...);
  };
  if (permutation.size() > Shape::max_dimensions) {
    reject(" is past the limit of rank ", Shape::max_dimensions);
  }
  std::vector<int> axes;
  for (const int64_t axis : permutation) {
    if (axis < -rank || axis >= rank)
      reject(" has no axis ", axis, ": its axes are 0 to ", rank - 1);
    axes.push_back(static_cast<int>((axis + rank) % rank));
    if (std::ranges::count(axes, axes.back()) > 1) reject(" has axis ", axes.back(), " twice");
  }
  return axes;
}

/// Rejects a layout that moves the name N or C to another axis.
void check_names(const TensorSpec& input, const PermutedSpec& result) {
  if (input.layout.is_unspecified()) return;
  const std::string input_names = input.axis_names();
  const std::string output_names = result.spec.axis_names();
  for (const auto [axis, input_axis] : std::views::enumerate(result.source_axes)) {
    const char before = input_names[input_axis];
    const char after = output_names[axis];
    const auto is_moved = [&](char name) {
      return (name == 'N' || name == 'C') && input_names.contains(name) &&
             output_names.contains(name);
    };
    if (before != after && input.shape[input_axis] > 1 && (is_moved(before) || is_moved(after))) {
      throw_error("permutation ", text::join(result.source_axes, ","), " with layout ",
                  result.spec.layout, " would relabel axis ", before, " of ", input, " as ", after,
                  "; unset permutation, and the layout implies it");
    }
  }
}

/// The input's names in their new order, where it has one for each axis that needs one.
Layout permute_names(const TensorSpec& input, std::span<const int> axes) {
  if (input.layout.is_unspecified()) return {};
  const std::string before = input.axis_names();
  std::string names;
  for (const int axis : axes) {
    if (!names.empty() || before[axis] != '?') names += before[axis];
  }
  return names.find('?') == std::string::npos ? Layout::parse(names) : Layout();
}

/// The output, and its axes among those of `source`, whose rank this may change.
PermutedSpec resolve_output(const Params& params, TensorSpec& source) {
  const bool has_names = params.layout && !params.layout->axes().empty();
  if (params.permutation.empty() && has_names) return permute_spec(source, *params.layout);

  std::vector<int> axes = resolve_axes(params.permutation);
  if (axes.empty()) {
    axes.assign_range(std::views::iota(0, static_cast<int>(source.shape.rank())) |
                      std::views::reverse);
  }
  if (axes.size() < source.shape.least_rank()) {
    throw_error("permutation ", text::join(params.permutation, ","), " has too few axes for ",
                source);
  }
  source = source.with_rank(axes.size());
  PermutedSpec result =
      permute_spec(source, axes, params.layout.value_or(permute_names(source, axes)));
  if (has_names) check_names(source, result);
  return result;
}

}  // namespace

void validate_settings(const Params& params) { resolve_axes(params.permutation); }

Plan::Plan(Params params) : BasicPlan(std::move(params)) {
  const Params& settings = this->params();
  require_dense(settings.input, "permute");
  add_input(settings.input);
  if (!type_info(input().type).is_whole_bytes()) {
    throw_error("the elements of ", input().type,
                " share bytes or scales, so they cannot be permuted; ",
                "permute before quanttess, or after detessdequant");
  }
  TensorSpec source = input();
  auto [spec, axes] = resolve_output(settings, source);
  add_output(std::move(spec));
  auto impl = std::make_shared<TransferImpl>();
  impl->add_transfer(source, output(), {axes, {}, settings.pad_value});
  set_impl(std::move(impl), settings.max_parts);
  const int dropped_count = static_cast<int>(input().shape.rank() - source.shape.rank());
  for (const int axis : axes)
    input_axes_.push_back(axis < 0 ? -1 : std::max(axis + dropped_count, -1));

  const Strides strides = source.byte_strides();
  source.strides.reset();
  is_identity_ =
      output().layout.is_dense() && transfer::keeps_order(output(), axes) && strides.offset == 0;
  for (size_t axis = 0; axis < source.shape.rank(); ++axis) {
    is_identity_ &=
        source.shape[axis] == 1 || strides.bytes[axis] == source.byte_strides().bytes[axis];
  }
}

void run(const Plan& plan, ConstTensorView input, TensorView output, std::span<std::byte> workspace,
         Part part) {
  run_transfers(plan, {&input, 1}, {&output, 1}, workspace, part);
}

}  // namespace tessera::ops::permute
