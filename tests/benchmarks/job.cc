#include "job.h"

#include <cmath>
#include <cstring>
#include <random>

namespace tessera::bench {
namespace {

using namespace ops;

template <typename... Cases>
struct Overloaded : Cases... {
  using Cases::operator()...;
};
template <typename... Cases>
Overloaded(Cases...) -> Overloaded<Cases...>;

/// Repeats a prime number of random words, which is quick even under an emulator.
void fill_with_noise(std::span<std::byte> bytes, bool with_floats) {
  std::minstd_rand random(1);
  std::vector<uint32_t> words(16381);
  for (uint32_t& word : words) {
    word = random() << 16 ^ random();
    if (with_floats) word = std::bit_cast<uint32_t>(word * 0x1p-31F - 1);
  }
  const std::span<const std::byte> noise = std::as_bytes(std::span(words));
  for (size_t at = 0; at < bytes.size(); at += noise.size()) {
    std::memcpy(&bytes[at], noise.data(), std::min(noise.size(), bytes.size() - at));
  }
}

/// Slow waves, with a camera's grain for a photo.
void generate_plane(const FrameSpec& frame, int index, Content content, std::byte* plane,
                    int64_t stride) {
  const PixelFormat::Component& component = frame.format->components[index];
  const bool is_chroma = index > 0 && frame.format->model == PixelFormat::Model::yuv;
  const double amplitude = content == Content::flat ? 0 : is_chroma ? 10 : 40;
  const auto wave = [&](int64_t at, int shift) {
    return amplitude * std::sin((at << shift) / 130.0 + (index == 3 ? 1 : index));
  };
  std::vector<double> horizontal(((frame.width - 1) >> component.x_shift) + 1);
  for (size_t x = 0; x < horizontal.size(); ++x) horizontal[x] = 126 + wave(x, component.x_shift);
  std::minstd_rand random(1);
  const bool is_bayer = frame.format->is_bayer();
  const int shift = frame.format->depth - 8 + frame.format->get_sample_shift();
  plane += component.offset;
  for (int64_t y = component.first_row; y < frame.rows(component.plane); y += is_bayer ? 2 : 1) {
    const double vertical = wave(y, is_bayer ? 0 : component.y_shift);
    for (size_t x = 0; x < horizontal.size(); ++x) {
      const int grain = content == Content::photo ? random() % 4 : 0;
      const int sample = (static_cast<int>(horizontal[x] + vertical) + grain) << shift;
      std::byte* const address = plane + y * stride + x * component.step;
      address[0] = static_cast<std::byte>(sample);
      if (shift > 0) address[1] = static_cast<std::byte>(sample >> 8);
    }
  }
}

std::vector<float> read_as(TensorSpec spec, std::span<const std::byte> bytes) {
  if (type_info(spec.type).is_integer() && !spec.quantization.has_scale()) {
    spec.quantization.scales = {1};
  }
  const detessdequant::Plan plan({{spec}});
  std::vector<float> values(plan.output().shape.elements());
  const ConstTensorView input(spec, bytes);
  const TensorView output(plan.output(), std::as_writable_bytes(std::span(values)));
  run(plan, {&input, 1}, {&output, 1}, Memory(plan.workspace_requirements()).bytes());
  return values;
}

}  // namespace

AnyPlan make_plan(const AnyParams& params) {
  return std::visit(
      Overloaded{
          [](const preproc::Params& op_params) -> AnyPlan { return preproc::Plan(op_params); },
          [](const quanttess::Params& op_params) -> AnyPlan { return quanttess::Plan(op_params); },
          [](const detessdequant::Params& op_params) -> AnyPlan {
            return detessdequant::Plan(op_params);
          },
          [](const permute::Params& op_params) -> AnyPlan { return permute::Plan(op_params); },
          [](const histogram::Params& op_params) -> AnyPlan { return histogram::Plan(op_params); }},
      params);
}

Job::Job(Case benchmark_case)
    : case_(std::move(benchmark_case)),
      plan_(make_plan(case_.params)),
      own_output_(plan().output_requirements()),
      output_(own_output_.bytes()),
      workspace_(plan().workspace_requirements()) {
  if (const auto* params = std::get_if<preproc::Params>(&case_.params)) frame_ = &params->input;
  if (const auto* params = std::get_if<histogram::Params>(&case_.params)) {
    frame_ = std::get_if<FrameSpec>(&params->input);
  }
  const TensorSpec& spec = plan().input();
  const TypeInfo& info = type_info(spec.type);
  if (frame_ != nullptr) {
    make_frame();
  } else if (info.is_integer() || info.type == Type::float32) {
    input_ = Memory(spec.requirements());
    fill_with_noise(input(), info.type == Type::float32);
  } else {
    // Random bits would be NaNs and subnormals, which real tensors seldom hold.
    const TensorSpec reals{spec.shape, Type::float32, Layout::parse(spec.layout.axes())};
    Job source({{}, quanttess::Params{reals, {spec.type, spec.layout}}});
    source.run();
    input_ = std::move(source.own_output_);
  }
  run_ = bind(input());
}

void Job::write_to(std::span<std::byte> output) {
  output_ = output;
  own_output_ = {};
  run_ = bind(input());
}

void Job::evict() const {
  evict_from_caches(input());
  evict_from_caches(output());
}

void Job::make_frame() {
  std::vector<size_t> starts{0};
  const auto stride = [&](int plane) { return round_up(frame_->row_bytes(plane), 4); };
  const int planes = frame_->format->plane_count();
  for (int plane = 0; plane < planes; ++plane) {
    starts.push_back(starts.back() + stride(plane) * frame_->rows(plane));
  }
  input_ = Memory({starts.back()});
  for (int plane = 0; plane < planes; ++plane) {
    planes_.push_back({input().subspan(starts[plane]), stride(plane)});
  }
  fill_with_noise(input(), false);
  if (case_.content == Content::noise) return;
  for (int index = 0; index < frame_->format->component_count(); ++index) {
    const int plane = frame_->format->components[index].plane;
    generate_plane(*frame_, index, case_.content, &input()[starts[plane]], stride(plane));
  }
}

std::function<void()> Job::bind(std::span<const std::byte> input) const {
  const TensorView to(plan().output(), output());
  const std::span<std::byte> workspace = workspace_.bytes();
  if (frame_ != nullptr) {
    const FrameView from(*frame_, planes_);
    if (const auto* plan = plan_if<histogram::Plan>()) {
      return [=] { histogram::run(*plan, from, to, workspace); };
    }
    const auto* plan = plan_if<preproc::Plan>();
    const std::span<const Rect> regions = case_.regions;
    if (regions.empty()) return [=] { preproc::run(*plan, from, to, workspace); };
    return [=] { preproc::run(*plan, from, regions, to, workspace); };
  }
  const ConstTensorView from(plan().input(), input);
  if (const auto* plan = plan_if<detessdequant::Plan>()) {
    return [=] { detessdequant::run(*plan, {&from, 1}, {&to, 1}, workspace); };
  }
  if (const auto* plan = plan_if<quanttess::Plan>()) {
    return [=] { quanttess::run(*plan, from, to, workspace); };
  }
  if (const auto* plan = plan_if<permute::Plan>()) {
    return [=] { permute::run(*plan, from, to, workspace); };
  }
  return [=, plan = plan_if<histogram::Plan>()] { histogram::run(*plan, from, to, workspace); };
}

const PlanBase& Job::plan() const {
  return *std::visit([](const PlanBase& plan) { return &plan; }, plan_);
}

size_t Job::bytes_read() const {
  if (case_.regions.empty()) return input().size();
  int64_t pixels = 0;
  for (const Rect& region : case_.regions) pixels += region.width * region.height;
  return std::min<size_t>(input().size() * pixels / (frame_->width * frame_->height),
                          input().size());
}

void Job::clear_output() const {
  if (frame_ == nullptr) return bind(std::vector<std::byte>(input().size()))();
  std::ranges::fill(output(), std::byte{0});
}

Job::Match Job::compare_result(std::span<const std::byte> other) const {
  const std::vector<std::byte> peer_output(other.begin(), other.end());
  run();
  if (std::ranges::equal(peer_output, output())) return Match::identical;
  const bool is_exact =
      plan_if<permute::Plan>() != nullptr || plan_if<histogram::Plan>() != nullptr;
  if (is_exact || peer_output.size() != output().size()) return Match::different;
  const std::vector<float> expected = read_as(plan().output(), output());
  const std::vector<float> actual = read_as(plan().output(), peer_output);
  double difference = 0;
  double magnitude = 0;
  for (size_t at = 0; at < expected.size(); ++at) {
    difference += std::abs(expected[at] - actual[at]);
    magnitude += std::abs(expected[at]);
  }
  return difference <= magnitude * (frame_ != nullptr ? 0.03 : 0.002) ? Match::close
                                                                      : Match::different;
}

}  // namespace tessera::bench
