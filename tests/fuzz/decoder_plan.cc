// Params into a Plan into run(), for boxdec, topk and argmax on every SIMD target.
#include <fuzzer/FuzzedDataProvider.h>

#include <cmath>
#include <cstring>
#include <random>

#include "fuzz.h"
#include "tessera/ops/argmax.h"
#include "tessera/ops/boxdec.h"
#include "tessera/ops/topk.h"
#include "tessera/simd/target.h"

using namespace tessera;
using namespace fuzz;

namespace {

/// Larger jobs are planned and not run.
constexpr size_t max_bytes = 1 << 18;

using Outputs = std::vector<std::vector<std::byte>>;

/// Most choices are sensible, so that most Plans are built.
class DecoderChoices : public FuzzedDataProvider {
 public:
  using FuzzedDataProvider::FuzzedDataProvider;

  int64_t choose_index(int64_t count) { return ConsumeIntegralInRange<int64_t>(0, count - 1); }
  bool is_rare() { return choose_index(8) == 7; }
  template <typename T>
  T pick(std::initializer_list<T> values) {
    return values.begin()[choose_index(std::ssize(values))];
  }

  int64_t choose_size(int64_t usual) {
    if (choose_index(32) < 31) return usual;
    return pick<int64_t>(
        {1, 2, usual + 1, 257, 16385, 65537, 1 << 30, INT64_MAX, INT64_MIN, 0, -1});
  }

  double choose_real(double usual) {
    if (!is_rare()) return usual;
    return pick<double>({0, 1, -1, 0.999, 1e-45, 1e-9, 0.59, 3, 3e38, 1e300, INFINITY, NAN});
  }

  TensorSpec choose_tensor(std::vector<int64_t> extents) {
    for (int64_t& extent : extents) extent = choose_size(extent);
    const Type any_type = all_types()[choose_index(std::ssize(all_types()))].type;
    TensorSpec spec{Shape(extents), pick({Type::float32, Type::int8, Type::uint8, any_type})};
    if (choose_index(3) == 2) {
      const std::string tile =
          text::concat(1 + choose_index(4), 'x', 1 + choose_index(9), 'x', 1 + choose_index(70));
      spec.layout = Layout::parse(
          pick<std::string>({"mla-cblock:" + tile, "mla:" + tile, "mla-c16:" + tile, "NHWC", "NCHW",
                             "NHWC32c", "NHWC2h4w", "NHC3cW", "CWHN", "tenstorrent"}));
    } else if (is_rare()) {
      spec.requirements();
      spec.strides = spec.byte_strides();
      int64_t& stride = spec.strides->bytes[choose_index(std::ssize(extents))];
      stride = pick({stride * 2, stride + 1, -stride, int64_t{0}});
      spec.strides->offset = pick<int64_t>({0, 1, 4096});
    }
    if (type_info(spec.type).is_integer() != is_rare()) {
      spec.quantization.axis = choose_index(std::ssize(extents));
      const size_t count = is_rare() ? std::min<size_t>(extents[spec.quantization.axis], 99) : 1;
      spec.quantization.scales.assign(count, choose_real(pick({0.004, 0.1})));
      spec.quantization.zero_points.assign(count, choose_size(pick({0, 24})));
    }
    spec.name = pick({"", "", "boxes", "logits", "scores", "mask", "kpt"});
    return spec;
  }

  /// The shapes of some format.
  std::vector<TensorSpec> choose_heads(ImageSize size, int64_t class_count, int64_t extra_count) {
    const int64_t batch = 1 + choose_index(2);
    const int64_t cell_count = size.width * size.height / 1024 * 21;
    std::vector<TensorSpec> heads;
    const auto add_head = [&](std::vector<int64_t> extents) {
      extents.insert(extents.begin(), batch);
      heads.push_back(choose_tensor(std::move(extents)));
    };
    const auto add_levels = [&](int rank, std::initializer_list<int64_t> channel_counts) {
      for (const int64_t stride : {8, 16, 32}) {
        const int64_t height = size.height / stride;
        const int64_t width = size.width / stride;
        for (const int64_t count : channel_counts) {
          if (count > 0 && rank == 3) add_head({height * width, count});
          if (count > 0 && rank == 4) add_head({height, width, count});
          if (count > 0 && rank == 5) add_head({3, height, width, count});
        }
      }
    };
    const auto add_tables = [&](std::initializer_list<std::vector<int64_t>> shapes) {
      std::ranges::for_each(shapes, add_head);
    };
    const int64_t box_count = pick({64, 4});
    const int64_t family = choose_index(12);
    if (family == 0) add_head({4 + class_count + extra_count, cell_count});
    if (family == 1) add_head({pick({1, 3}) * cell_count, 5 + class_count + extra_count});
    if (family == 2) add_head({cell_count, 6 + extra_count});
    if (family == 3) add_head({cell_count + 1, class_count + 32});
    if (family == 4) add_levels(4, {box_count, class_count, extra_count});
    if (family == 5) add_levels(4, {box_count + class_count + extra_count});
    if (family == 6) add_levels(4, {3 * (5 + class_count)});
    if (family == 7) add_levels(5, {5 + class_count});
    if (family == 8) add_levels(3, {class_count, pick({32, 8, 68})});
    if (family == 9) add_levels(3, {1, 1, 4, 10});
    if (family == 10) add_tables({{cell_count, class_count}, {cell_count, 4}});
    if (family == 11) add_tables({{cell_count, 4}, {cell_count}, {cell_count}, {}});
    if (extra_count == 32) add_head({size.height / 4, size.width / 4, 32});
    return heads;
  }

  ops::Labels choose_labels(int64_t class_count) {
    if (!is_rare()) return {};
    return {std::vector<std::string>(class_count, "a"), choose_size(0)};
  }
};

/// The outputs must not depend on what was there or in the workspace. Empty if it is not run.
template <typename Run>
Outputs run_twice(DecoderChoices& choose, const ops::PlanBase& plan, const Run& run_plan) {
  const auto is_large = [](const TensorSpec& spec) {
    return std::max<size_t>(spec.requirements().bytes, spec.shape.elements()) > max_bytes;
  };
  if (std::ranges::any_of(plan.inputs(), is_large) || std::ranges::any_of(plan.outputs(), is_large))
    return {};
  std::minstd_rand random(choose.ConsumeIntegral<uint8_t>());
  const float scale = choose.pick({1.0F, 0.27F, 30.0F, 0.0F});
  Outputs memories;
  std::vector<ConstTensorView> inputs;
  for (const TensorSpec& spec : plan.inputs()) {
    std::vector<std::byte>& bytes = memories.emplace_back(spec.requirements().bytes);
    for (size_t offset = 0; offset < bytes.size(); offset += 4) {
      auto bits = static_cast<uint32_t>(random() * 3);
      if (spec.type == Type::float32 && scale > 0)
        bits = std::bit_cast<uint32_t>(scale * 0x1p-32F * static_cast<float>(bits));
      std::memcpy(&bytes[offset], &bits, std::min<size_t>(4, bytes.size() - offset));
    }
    inputs.emplace_back(spec, bytes);
  }
  std::array<Outputs, 2> results;
  for (const size_t iteration : {0, 1}) {
    const auto garbage = static_cast<std::byte>(iteration * 0x45);
    std::vector<TensorView> outputs;
    for (const TensorSpec& spec : plan.outputs())
      outputs.emplace_back(spec,
                           results[iteration].emplace_back(spec.requirements().bytes, garbage));
    const Memory workspace(plan.workspace_requirements());
    std::ranges::fill(workspace.bytes(), garbage);
    run_plan(inputs, outputs, workspace.bytes());
  }
  require(results[0] == results[1], "the output depends on the input alone");
  return results[0];
}

void fuzz_boxdec(DecoderChoices& choose, int64_t class_count) {
  const ImageSize size{32 * (1 + choose.choose_index(2)), 32};
  const int64_t extra_count = choose.pick({0, 0, 6, 32});
  ops::boxdec::Params params{choose.choose_heads(size, class_count, extra_count)};
  params.format = choose.pick({"", "", "", "yolov8", "yolov8", "yolov5", "yolox", "nanodet",
                               "yunet", "end-to-end", "ssd", "tflite", "detr", "rt-detr"});
  params.threshold = choose.choose_real(0.25);
  if (choose.is_rare()) params.iou = choose.choose_real(0.5);
  params.class_agnostic = choose.is_rare();
  if (choose.is_rare()) params.classes = {"0", choose.pick({"1", "a", "99999999"})};
  params.max_boxes = choose.choose_size(choose.pick({20, 1, 300}));
  params.scores = static_cast<ScoreKind>(choose.choose_index(3));
  if (choose.is_rare()) params.box_units = static_cast<BoxUnits>(choose.choose_index(3));
  params.keypoint_size = choose.choose_size(choose.pick({3, 2}));
  params.keypoints = choose.choose_size(extra_count != 6 ? 0 : params.keypoint_size == 2 ? 3 : 2);
  if (choose.is_rare()) params.anchors.assign(choose.choose_index(25), choose.choose_real(9));
  if (!choose.is_rare())
    params.input_size = {choose.choose_size(size.width), choose.choose_size(size.height)};
  params.labels = choose.choose_labels(class_count);
  std::vector<ImageMapping> mappings(choose.choose_index(3));
  for (ImageMapping& mapping : mappings) {
    mapping = {
        {choose.choose_real(3), 0, choose.choose_real(-9), 0, choose.choose_real(3), 0},
        {0, choose.pick({0, 20, INT32_MIN}), size.width, choose.pick({32, 4, 0, INT32_MAX})}};
  }
  const ops::boxdec::Plan plan(params);
  const Outputs outputs = run_twice(choose, plan, [&](auto& inputs, auto& views, auto workspace) {
    run(plan, inputs, mappings, views, workspace);
  });
  if (outputs.empty()) return;
  const auto counts = ConstTensorView(plan.output(0), outputs[0]).get_values<int32_t>();
  const auto boxes = ConstTensorView(plan.output(1), outputs[1]).get_values<float>();
  for (size_t image = 0; image < counts.size(); ++image) {
    float previous_score = 1;
    for (int32_t index = 0; index < counts[image]; ++index) {
      const float* const box = &boxes[(image * params.max_boxes + index) * 6];
      require(
          box[0] < box[2] && box[1] < box[3] && std::isfinite(box[0] + box[1] + box[2] + box[3]),
          "a box is finite and not empty");
      require(box[4] > static_cast<float>(params.threshold) && box[4] <= previous_score,
              "scores descend to the threshold");
      previous_score = box[4];
    }
  }
}

void fuzz_topk(DecoderChoices& choose, int64_t class_count) {
  const ops::topk::Plan plan({choose.choose_tensor({1 + choose.choose_index(2), 1, 1, class_count}),
                              choose.choose_size(5), static_cast<ScoreKind>(choose.choose_index(4)),
                              choose.choose_labels(class_count)});
  run_twice(choose, plan, [&](auto& inputs, auto& outputs, auto workspace) {
    run(plan, inputs[0], outputs, workspace);
  });
}

void fuzz_argmax(DecoderChoices& choose, int64_t class_count) {
  std::vector<int64_t> extents{1 + choose.choose_index(2), 1 + choose.choose_index(9),
                               1 + choose.choose_index(70), class_count};
  if (choose.ConsumeBool()) std::swap(extents[1], extents[3]);
  if (choose.is_rare()) extents.resize(1 + choose.choose_index(5), 2);
  ops::argmax::Params params{choose.choose_tensor(extents), choose.choose_real(0.5)};
  if (choose.is_rare()) params.input_size = {choose.choose_size(64), choose.choose_size(32)};
  params.labels = choose.choose_labels(class_count);
  const ops::argmax::Plan plan(params);
  run_twice(choose, plan, [&](auto& inputs, auto& outputs, auto workspace) {
    run(plan, inputs[0], outputs[0], workspace);
  });
}

}  // namespace

FUZZ(input) {
  DecoderChoices choose(reinterpret_cast<const uint8_t*>(input.data()), input.size());
  static const std::vector<std::string_view> targets = simd::targets();
  simd::cap_target(targets[choose.choose_index(std::ssize(targets))]);
  const int64_t class_count = choose.pick({3, 1, 2, 4, 17, 32, 80, 300});
  accepts([&] {
    choose.pick({fuzz_boxdec, fuzz_boxdec, fuzz_boxdec, fuzz_topk, fuzz_argmax})(choose,
                                                                                 class_count);
  });
}
