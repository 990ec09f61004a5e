#include "tessera/ops/quant.h"

#include "tessera/ops/resolve.h"
#include "tessera/tensor/error.h"

namespace tessera::ops::quant {

Plan::Plan(Params params) : BasicPlan(std::move(params)) {
  const Params& settings = this->params();
  require_dense(settings.input, "quant");
  add_input(settings.input);
  auto [spec, source_axes] = permute_spec(input(), input().layout);
  spec.type = settings.type;
  spec.quantization = settings.quantization;
  add_output(std::move(spec));
  if (!settings.multipliers.empty() &&
      settings.multipliers.size() != settings.quantization.scales.size()) {
    throw_error("there are ", settings.multipliers.size(), " multipliers for ",
                settings.quantization.scales.size(), " scales");
  }
  const transfer::Encoding encoding{settings.multipliers, settings.rounding, settings.scale_rule};
  auto impl = std::make_shared<TransferImpl>();
  impl->add_transfer(input(), output(), {std::move(source_axes), encoding});
  set_impl(std::move(impl), settings.max_parts);
}

void run(const Plan& plan, ConstTensorView input, TensorView output, std::span<std::byte> workspace,
         Part part) {
  run_transfers(plan, {&input, 1}, {&output, 1}, workspace, part);
}

}  // namespace tessera::ops::quant
