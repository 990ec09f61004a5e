#include "tessera/ops/detessdequant.h"

#include "tessera/ops/resolve.h"
#include "tessera/tensor/error.h"

namespace tessera::ops::detessdequant {
namespace {

TensorSpec convert_spec(TensorSpec spec, Type type) {
  if (type == spec.type) return spec;
  const TypeInfo& info = type_info(type);
  if (info.is_integer() || !info.is_whole_bytes()) {
    throw_error("detessdequant gives a float type, or the input's own (", spec.type, "), not ",
                type, "; quanttess can follow it");
  }
  if (!spec.has_real_values()) {
    throw_error(spec, " has no known scale: set scale (or multiplier, or channel-scales) and ",
                "zero-point, or model; type=", spec.type, " only untiles");
  }
  spec.type = type;
  spec.quantization = {};
  return spec;
}

/// float32, except for integers that are their own values and are too wide for its significand.
Type get_default_type(const TensorSpec& input) {
  const TypeInfo& info = type_info(input.type);
  const Quantization& quantization = input.quantization;
  const bool is_unscaled = quantization.has_scale() && !quantization.per_channel() &&
                           quantization.scale(0) == 1 && quantization.zero_point(0) == 0;
  return info.is_integer() && info.bits > 24 && is_unscaled ? input.type : Type::float32;
}

}  // namespace

void validate_settings(const Params& params) {
  if (params.layout && !params.layout->is_dense()) {
    throw_error("detessdequant writes dense layouts, not ", *params.layout, "; quanttess tiles");
  }
  validate_settings(params.quantization);
}

Plan::Plan(Params params) : BasicPlan(std::move(params)) {
  const Params& settings = this->params();
  check_tensor_count(settings.inputs.size());
  validate_settings(settings);
  auto impl = std::make_shared<TransferImpl>();
  for (TensorSpec spec : settings.inputs) {
    spec.quantization =
        override_quantization(spec.quantization, settings.quantization, spec).quantization;
    add_input(spec);
    const std::string& names = spec.layout.axes();
    auto [dense, source_axes] =
        permute_spec(convert_spec(spec, settings.type.value_or(get_default_type(spec))),
                     settings.layout.value_or(names.empty() ? Layout() : Layout::parse(names)));
    add_output(std::move(dense));
    impl->add_transfer(spec, outputs().back(), {std::move(source_axes)});
  }
  set_impl(std::move(impl), settings.max_parts);
}

void run(const Plan& plan, std::span<const ConstTensorView> inputs,
         std::span<const TensorView> outputs, std::span<std::byte> workspace, Part part) {
  run_transfers(plan, inputs, outputs, workspace, part);
}

}  // namespace tessera::ops::detessdequant
