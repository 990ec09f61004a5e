// The work that the decoders are timed on.
#pragma once

#include <functional>

#include "tessera/ops/plan.h"

namespace tessera::bench {

struct StoredTensor {
  TensorSpec spec;
  std::shared_ptr<Memory> memory;
};

struct DecoderJob {
  std::string launch_line;
  std::vector<StoredTensor> inputs;
  /// What the floor reads: the scores.
  std::vector<std::span<const std::byte>> scores = {};
  std::vector<StoredTensor> outputs = {};
  /// Through the C++ API.
  std::function<void()> run = {};
};

/// The other implementations that a case is compared with.
enum class DecoderPeer : uint8_t { none, joined_nms, tiled_nms, partial_sort };

struct DecoderCase {
  std::string name;
  std::function<DecoderJob()> make_job;
  DecoderPeer peer = DecoderPeer::none;
};

/// Those whose names contain every filter. The real heads need TESSERA_TEST_DATA.
std::vector<DecoderCase> list_decoder_cases(std::span<const std::string_view> filters);

/// Gives `job` its outputs, and a `run` that calls run_plan(plan, inputs, outputs, workspace).
template <typename Plan, typename RunPlan>
void bind_plan(DecoderJob& job, Plan unshared_plan, RunPlan run_plan) {
  const auto plan = std::make_shared<Plan>(std::move(unshared_plan));
  const auto workspace = std::make_shared<Memory>(plan->workspace_requirements());
  std::vector<ConstTensorView> inputs;
  std::vector<TensorView> outputs;
  inputs.reserve(job.inputs.size());
  for (const StoredTensor& input : job.inputs)
    inputs.push_back(plan->input_view(input.memory->bytes(), inputs.size()));
  for (const TensorSpec& spec : plan->outputs()) {
    job.outputs.push_back({spec, std::make_shared<Memory>(spec.requirements())});
    outputs.push_back(plan->output_view(job.outputs.back().memory->bytes(), outputs.size()));
  }
  job.run = [=] { run_plan(*plan, inputs, outputs, workspace->bytes()); };
}

}  // namespace tessera::bench
