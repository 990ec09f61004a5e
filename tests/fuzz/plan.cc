// Params into a Plan into run(), for every op and SIMD target. The input is a list of choices, most
// of them sensible, so that most Plans are built.
#include <cmath>
#include <limits>
#include <random>

#include "fuzz.h"
#include "tessera/ops/detessdequant.h"
#include "tessera/ops/histogram.h"
#include "tessera/ops/permute.h"
#include "tessera/ops/preproc.h"
#include "tessera/ops/quanttess.h"
#include "tessera/ops/tensorview.h"
#include "tessera/simd/target.h"

using namespace tessera;
using namespace fuzz;

namespace {

/// Larger jobs are planned and not run.
constexpr size_t max_bytes = 1 << 18;

/// Past the input's end every choice is the first, which is the plainest.
class Choices {
 public:
  explicit Choices(std::string_view bytes) : bytes_(bytes) {}

  size_t below(size_t count) {
    if (bytes_.empty()) return 0;
    const auto byte = static_cast<uint8_t>(bytes_.front());
    bytes_.remove_prefix(1);
    return byte % count;
  }
  bool rarely() { return below(4) == 3; }
  template <typename T>
  T pick(std::initializer_list<T> values) {
    return values.begin()[below(values.size())];
  }

  int64_t size() {
    const int64_t byte = below(256);
    if (byte < 248) return byte < 160 ? 1 + byte % 8 : byte - 152;
    using Limits = std::numeric_limits<int64_t>;
    return pick<int64_t>(
        {128, 257, 640, 4097, 16384, 16385, 65536, 1 << 30, Limits::max(), Limits::min(), 0, -1});
  }

  double real() {
    if (below(16) < 15) return pick({0.5, 1.0, 1.0 / 255, 0.02, 255.0, 0.875, 3.0});
    return pick<double>({0, -1, 1e-45, 1e-38, 1e-9, 1e9, 3e38, 1e300, INFINITY, NAN});
  }

  template <typename Make>
  auto maybe(Make make) -> std::optional<decltype((this->*make)())> {
    if (!rarely()) return {};
    return (this->*make)();
  }

  std::vector<double> reals(size_t usual) {
    std::vector<double> values(pick<size_t>({0, 0, 0, 1, usual, usual, 2}));
    for (double& value : values) value = real();
    return values;
  }

  Type type() { return all_types()[below(all_types().size())].type; }

  Layout layout() {
    const std::string tile = text::concat(size(), 'x', size(), 'x', size());
    const std::string base = pick({"NHWC", "NCHW", "HWC", "NDHWC", "NHCW", "WC"});
    const std::string block = text::concat(pick<int64_t>({16, 32, size()}), "chwn"[below(4)]);
    return Layout::parse(pick<std::string>(
        {base, base + block, base + "2h" + block, base + block + "4w32c", "tenstorrent",
         "mla:" + tile, "mla-c16:" + tile, "mla-cblock:" + tile, "mla:2x" + tile}));
  }

  TensorSpec tensor(bool may_be_tiled) {
    std::vector<int64_t> extents(pick({4, 4, 3, 2, 1, 5, 6, 8}));
    for (int64_t& extent : extents) extent = size();
    TensorSpec spec{Shape(extents), pick({Type::float32, Type::int8, Type::uint8, type(), type()})};
    if (may_be_tiled || rarely()) spec.layout = layout();
    if (rarely()) {
      spec.requirements();
      spec.strides = spec.byte_strides();
      int64_t& stride = spec.strides->bytes[below(extents.size())];
      stride = pick({stride * 2, stride + 1, -stride, int64_t{0}, size()});
      spec.strides->offset = pick<int64_t>({0, 1, 4096, size()});
    }
    if (type_info(spec.type).is_integer() ? !rarely() : rarely()) {
      spec.quantization.axis = below(extents.size());
      const size_t count = rarely() ? std::min<size_t>(extents[spec.quantization.axis], 99) : 1;
      spec.quantization.scales.assign(count, real());
      if (rarely()) spec.quantization.zero_points.assign(count, size());
    }
    if (rarely()) spec.picture = {static_cast<ChannelOrder>(below(3)), reals(3), reals(3)};
    return spec;
  }

  Rect rect() {
    const auto near = [&] { return std::clamp<int64_t>(size(), INT32_MIN, UINT32_MAX); };
    return {near() - 1, near() - 1, near(), near()};
  }

  ImageSize image_size() { return {size(), size()}; }

  FrameSpec frame() {
    FrameSpec spec{&all_pixel_formats()[below(all_pixel_formats().size())], size(), size(),
                   maybe(&Choices::rect)};
    spec.colorimetry = {static_cast<Colorimetry::Matrix>(below(5)), rarely(), rarely(), rarely()};
    spec.pixel_aspect_ratio = maybe(&Choices::real).value_or(1);
    spec.orientation = static_cast<Orientation>(below(8));
    if (rarely()) spec.field_order = static_cast<FieldOrder>(below(3));
    return spec;
  }

  ops::QuantizationParams quantization() {
    ops::QuantizationParams params{maybe(&Choices::real), maybe(&Choices::real),
                                   maybe(&Choices::size)};
    if (rarely()) params.channel_scales = reals(3);
    if (rarely()) params.channel_zero_points.assign(params.channel_scales.size(), size());
    if (rarely()) params.channel_axis = pick({"C", "N", "W", "0", "-1", "9"});
    return params;
  }

  ops::OutputParams output() {
    ops::OutputParams params{type(),
                             {},
                             quantization(),
                             static_cast<Rounding>(below(5)),
                             static_cast<ScaleRule>(below(2)),
                             maybe(&Choices::real).value_or(0)};
    if (below(4) > 0) params.layout = layout();
    params.check_range = rarely();
    return params;
  }

 private:
  std::string_view bytes_;
};

/// Of exactly this size, so that the sanitizer sees any access past it.
std::vector<std::byte> noise(size_t size) {
  static const std::vector<std::byte> all = [] {
    std::vector<std::byte> bytes(2 * max_bytes);
    std::ranges::generate(bytes,
                          [random = std::mt19937()]() mutable { return std::byte(random()); });
    return bytes;
  }();
  return {all.begin(), all.begin() + size};
}

/// `run(output, workspace)` must write every byte, whatever was there or in the workspace.
template <typename Run>
void check(const ops::PlanBase& plan, Run run) {
  const size_t bytes = plan.output_requirements().bytes;
  if (bytes > max_bytes || plan.elements() > int64_t{max_bytes}) return;
  std::array<std::vector<std::byte>, 2> outputs;
  for (const size_t iteration : {0, 1}) {
    const auto garbage = static_cast<std::byte>(iteration * 0xA5);
    outputs[iteration].assign(bytes, garbage);
    const Memory workspace(plan.workspace_requirements());
    std::ranges::fill(workspace.bytes(), garbage);
    run(TensorView(plan.output(), outputs[iteration]), workspace.bytes());
  }
  require(outputs[0] == outputs[1], "the output depends on the input alone");
}

template <typename Plan, typename... Contents>
void check_tensor(const Plan& plan, const Contents&... contents) {
  if (plan.input_requirements().bytes > max_bytes) return;
  const std::vector<std::byte> bytes = noise(plan.input_requirements().bytes);
  const ConstTensorView input(plan.input(), bytes);
  check(plan, [&](TensorView output, std::span<std::byte> workspace) {
    if constexpr (std::is_same_v<Plan, ops::detessdequant::Plan>) {
      run(plan, {&input, 1}, {&output, 1}, workspace);
    } else {
      run(plan, input, contents..., output, workspace);
    }
  });
}

template <typename Plan, typename... Regions>
void check_frame(const Plan& plan, const FrameSpec& spec, const Regions&... regions) {
  if (spec.width * spec.height * 4 > int64_t{max_bytes}) return;
  std::array<std::vector<std::byte>, 3> memories;
  std::array<FrameView::Plane, 3> planes;
  for (int index = 0; index < spec.format->plane_count(); ++index) {
    memories[index] = noise(spec.rows(index) * spec.row_bytes(index));
    planes[index] = {memories[index], spec.row_bytes(index)};
  }
  check(plan, [&](TensorView output, std::span<std::byte> workspace) {
    run(plan, FrameView(spec, planes), regions..., output, workspace);
  });
}

void choose_geometry(Choices& choose, ops::preproc::Params& params) {
  if (choose.rarely()) {
    params.width = params.height = std::nullopt;
    params.short_side = choose.maybe(&Choices::size);
    params.long_side = choose.maybe(&Choices::size);
  }
  params.size_multiple = choose.maybe(&Choices::size);
  if (choose.rarely()) {
    params.slice_size = choose.image_size();
    params.slice_overlap = choose.real();
    params.slice_whole = choose.rarely();
  } else if (params.batch_size != 0) {
    params.roi_margin = choose.maybe(&Choices::real).value_or(0);
    params.roi_square = choose.rarely();
    params.roi_min_size = choose.maybe(&Choices::size).value_or(0);
  }
  if (params.resize == Resize::letterbox && choose.below(2) == 1) {
    params.resize_rule = {static_cast<ResizeRule::Scaling>(choose.below(6)),
                          choose.image_size(),
                          choose.size(),
                          choose.maybe(&Choices::size),
                          choose.maybe(&Choices::size).value_or(1),
                          static_cast<ResizeRule::Alignment>(choose.below(3))};
  }
}

void fuzz_preproc(Choices& choose) {
  ops::preproc::Params params{choose.frame(), choose.size(), choose.size()};
  if (choose.rarely()) params.width.reset();
  params.resize = static_cast<ops::preproc::Resize>(choose.below(4));
  if (params.resize == ops::preproc::Resize::crop)
    params.crop_fraction = choose.maybe(&Choices::real);
  params.interpolation = static_cast<ops::preproc::Interpolation>(choose.below(6));
  params.border = choose.size();
  params.channel_order = static_cast<ChannelOrder>(choose.below(3));
  params.pixel_max = choose.maybe(&Choices::real);
  params.mean = choose.reals(3);
  params.std = choose.reals(3);
  params.batch_size = choose.maybe(&Choices::size).value_or(0);
  params.output = choose.output();
  params.region = choose.maybe(&Choices::rect);
  if (choose.rarely()) params.border_color = choose.reals(3);
  if (!params.border_color.empty()) params.border = ops::preproc::default_border;
  choose_geometry(choose, params);
  const ops::preproc::Plan plan(params);
  if (params.get_batch_size() == 0) return check_frame(plan, params.input);
  std::vector<Rect> regions(std::from_range, plan.get_slices());
  for (size_t count = params.slice_size ? 0 : choose.below(5); count > 0; --count)
    regions.push_back(plan.prepare_roi(choose.rect()).value_or(Rect{}));
  for (const Rect& region : regions) plan.matrix(region);
  check_frame(plan, params.input, regions);
}

void fuzz_permute(Choices& choose) {
  ops::permute::Params params{choose.tensor(false)};
  std::vector<int64_t>& order = params.permutation;
  for (size_t axis = 0; axis < params.input.shape.rank(); ++axis) {
    order.insert(order.begin() + choose.below(axis + 1), axis);
  }
  if (choose.rarely()) order.push_back(choose.size());
  params.layout = choose.maybe(&Choices::layout);
  params.pad_value = choose.maybe(&Choices::real).value_or(0);
  check_tensor(ops::permute::Plan(params));
}

void fuzz_histogram(Choices& choose) {
  ops::histogram::Params params{FrameSpec(), choose.size()};
  if (choose.rarely()) params.range = {choose.real() - 1, choose.real()};
  params.region = choose.maybe(&Choices::rect);
  if (choose.rarely()) params.grid = choose.image_size();
  params.counts_outliers = choose.rarely();
  if (choose.below(2) == 0) {
    params.input = choose.tensor(false);
    if (choose.rarely())
      return check_tensor(ops::histogram::Plan(params), std::vector{choose.rect(), choose.rect()});
    return check_tensor(ops::histogram::Plan(params));
  }
  const FrameSpec frame = choose.frame();
  params.input = frame;
  check_frame(ops::histogram::Plan(params), frame);
}

}  // namespace

FUZZ(input) {
  Choices choose(input);
  static const std::vector<std::string_view> targets = simd::targets();
  simd::cap_target(targets[choose.below(targets.size())]);
  accepts([&] {
    switch (choose.below(8)) {
      case 0:
      case 1:
        return check_tensor(ops::quanttess::Plan({choose.tensor(false), choose.output()}));
      case 2:
        return check_tensor(ops::detessdequant::Plan({{choose.tensor(true)},
                                                      choose.maybe(&Choices::type),
                                                      choose.maybe(&Choices::layout),
                                                      choose.quantization()}));
      case 3:
        return fuzz_permute(choose);
      case 4:
        return fuzz_histogram(choose);
      case 5:
        return check_tensor(ops::tensorview::Plan({choose.tensor(choose.rarely())}));
      default:
        return fuzz_preproc(choose);
    }
  });
}
