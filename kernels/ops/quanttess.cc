#include "tessera/ops/quanttess.h"

#include <mutex>

#include "tessera/ops/range_check.h"
#include "tessera/ops/resolve.h"

namespace tessera::ops::quanttess {
namespace {

struct Impl : TransferImpl {
  TilePlan geometry;
  quant::Params quant_params{};
  /// Guards `quant_plan`.
  mutable std::mutex mutex;
  mutable std::optional<quant::Plan> quant_plan;
};

}  // namespace

Plan::Plan(Params params) : BasicPlan(std::move(params)) {
  const OutputParams& settings = this->params().output;
  require_dense(this->params().input, "quanttess");
  add_input(this->params().input);

  const bool is_video = input().picture && input().picture->is_video;
  const bool stays_integer =
      type_info(input().type).is_integer() && !is_video && !settings.quantization.has_scale();
  TensorSpec converted = input();
  converted.type = settings.type.value_or(stays_integer ? input().type : Type::int8);
  const auto [quantization, encoding] = resolve_quantization(input(), converted.type, settings);
  converted.quantization = quantization;
  auto [spec, source_axes] = permute_spec(converted, settings.layout.value_or(input().layout));
  add_output(std::move(spec));
  if (output().type != input().type || quantization != input().quantization) {
    if (input().picture && input().has_real_values()) {
      check_image_range(output(), settings,
                        {.has_default_normalization = is_video,
                         .may_have_normalization = input().picture->is_normalized(),
                         .advice_suffix = " on preproc"});
    } else {
      check_code_range(input(), output(), settings);
    }
  }

  auto impl = std::make_shared<Impl>();
  impl->add_transfer(input(), output(), {std::move(source_axes), encoding, settings.pad_value});
  impl->geometry = plan_tiles(output());
  const TypeInfo& type = type_info(converted.type);
  impl->quant_params = {type.is_block_scaled() ? TensorSpec{{type.block_size}} : input(),
                        converted.type,
                        quantization,
                        encoding.multipliers,
                        encoding.rounding,
                        encoding.scale_rule};
  set_impl(std::move(impl), this->params().max_parts);
}

const TilePlan& Plan::geometry() const noexcept { return PlanImpl::get<Impl>(*this).geometry; }

const quant::Plan& Plan::quantization() const {
  const auto& impl = PlanImpl::get<Impl>(*this);
  const std::lock_guard lock(impl.mutex);
  if (!impl.quant_plan) impl.quant_plan.emplace(impl.quant_params);
  return *impl.quant_plan;
}

void run(const Plan& plan, ConstTensorView input, TensorView output, std::span<std::byte> workspace,
         Part part) {
  run_transfers(plan, {&input, 1}, {&output, 1}, workspace, part);
}

}  // namespace tessera::ops::quanttess
