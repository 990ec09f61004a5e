#include "tessera/ops/histogram.h"

#include <cstring>

#include "tessera/ops/plan_impl.h"
#include "tessera/ops/sample_source.h"
#include "tessera/tensor/limits.h"

namespace tessera::ops::histogram {
namespace {

struct Impl : PlanImpl {
  /// Unset for a frame.
  std::optional<TensorSampleSource> tensor;
  /// The whole of an image, and the part of it that is within Params::region.
  Rect image;
  Rect region;
  int64_t image_count = 1;
  int64_t channel_count;
  int64_t pixel_count;
  std::array<double, 2> range;
  std::optional<CountingStage> stage;
  int64_t group_size;
  /// A part's workspace has the group's accumulators, any outliers, and then the part's counts.
  size_t outliers_offset;
  size_t counts_offset;

  bool has_image_axes() const noexcept { return !tensor || tensor->has_image_axes(); }
};

Rect locate_cell(const Rect& area, ImageSize grid, int64_t index) {
  const auto [row, column] = std::div(index, grid.width);
  const int64_t x = column * area.width / grid.width;
  const int64_t y = row * area.height / grid.height;
  return {area.x + x, area.y + y, (column + 1) * area.width / grid.width - x,
          (row + 1) * area.height / grid.height - y};
}

/// get_content(image) limits what is counted of an image. add_samples(task) reads the input.
template <typename GetContent, typename AddSamples>
void count_cells(const Plan& plan, const GetContent& get_content, const AddSamples& add_samples,
                 TensorView output, std::span<std::byte> workspace, Part part) {
  const auto& impl = PlanImpl::get<Impl>(plan);
  const CountingStage& stage = *impl.stage;
  const Params& params = plan.params();
  std::byte* const scratch = check_workspace(plan, workspace, part);
  auto* outliers = reinterpret_cast<Outliers*>(scratch + impl.outliers_offset);
  std::byte* counts = part.count == 1 ? output.data() : scratch + impl.counts_offset;
  const int64_t cell_count = params.grid.width * params.grid.height;
  std::array<ChannelAccumulator, max_channel_group_size> accumulators;

  for (int64_t entry = 0; entry < plan.batch(); ++entry) {
    const int64_t image = entry / cell_count;
    const Rect area = impl.region.intersection(get_content(image));
    const Rect cell = area.empty() ? Rect{} : locate_cell(area, params.grid, entry % cell_count);
    for (int64_t channel = 0; channel < impl.channel_count; channel += impl.group_size) {
      const auto group =
          std::span(accumulators).first(std::min(impl.group_size, impl.channel_count - channel));
      for (size_t k = 0; k < group.size(); ++k)
        group[k].reset(stage, scratch + k * stage.get_workspace_bytes());
      if (!cell.empty())
        add_samples(CountTask{image, cell, channel, group, stage.chunk_size, part});
      for (ChannelAccumulator& accumulator : group) {
        const Outliers found = accumulator.write_counts(counts);
        counts += params.bins * sizeof(int32_t);
        if (params.counts_outliers) *outliers++ = found;
      }
    }
  }
}

template <typename GetContent>
void count_tensor(const Plan& plan, ConstTensorView input, const GetContent& get_content,
                  TensorView output, std::span<std::byte> workspace, Part part) {
  const auto& impl = PlanImpl::get<Impl>(plan);
  if (!impl.tensor) throw_error("the input is a tensor, but the Plan's is a frame");
  check_views(plan, input, output);
  count_cells(
      plan, get_content,
      [&](const CountTask& task) { impl.tensor->add_samples(input.data(), task); }, output,
      workspace, part);
}

/// Fills in the fields of `impl` that say what is counted.
void resolve_source(const Params& params, const TensorSpec& input, Impl& impl) {
  if (const auto* frame = std::get_if<FrameSpec>(&params.input)) {
    using enum PixelFormat::Model;
    impl.image = frame->visible();
    impl.channel_count = frame->format->model == gray || frame->format->model == yuv ? 1 : 3;
    impl.pixel_count = impl.image.width * impl.image.height;
  } else {
    const TensorSampleSource& tensor = impl.tensor.emplace(input, impl.hardware);
    impl.image = tensor.get_image_rect();
    impl.image_count = tensor.get_image_count();
    impl.channel_count = tensor.get_channel_count();
    impl.pixel_count = input.shape.elements() / impl.image_count / impl.channel_count;
  }
  if (!impl.has_image_axes() && (params.region || params.grid != ImageSize{1, 1})) {
    throw_error(params.region ? "region" : "grid", " needs the axes H and W, but the input is ",
                input, "; set input-layout");
  }
  impl.region = clip_region(params.region, impl.image);
  if (params.grid.width > impl.region.width || params.grid.height > impl.region.height) {
    throw_error("grid ", params.grid.width, 'x', params.grid.height, " is finer than the ",
                impl.region.width, 'x', impl.region.height, " pixels that it divides");
  }
  impl.pixel_count = impl.pixel_count / (impl.image.width * impl.image.height) * impl.region.width *
                     impl.region.height;
}

}  // namespace

void validate_settings(const Params& params) {
  Bins::validate(params.bins, params.range.value_or(std::array{0.0, 1.0}));
  if (params.region) validate_region(*params.region);
  const auto [columns, rows] = params.grid;
  if (std::min(columns, rows) < 1 || std::max(columns, rows) > limits::grid_cells ||
      columns * rows > limits::grid_cells) {
    throw_error("grid ", columns, 'x', rows, " is outside the limits of 1 to ", limits::grid_cells,
                " cells");
  }
}

Plan::Plan(Params settings) : BasicPlan(std::move(settings)) {
  const auto* frame = std::get_if<FrameSpec>(&params().input);
  add_input(frame != nullptr ? frame->logical_tensor() : std::get<TensorSpec>(params().input));
  validate_settings(params());
  const TypeInfo& info = type_info(input().type);
  if (info.type != Type::float32 && !(info.is_integer() && (info.bits == 8 || info.bits == 16))) {
    throw_error("histogram counts 8- and 16-bit integers and float32, not ", info.type,
                "; convert it with detessdequant");
  }
  auto impl = std::make_shared<Impl>();
  resolve_source(params(), input(), *impl);
  const int64_t cell_count = params().grid.width * params().grid.height;

  const PixelFormat* format = frame != nullptr ? frame->format : nullptr;
  impl->range = params().range.value_or(
      format != nullptr   ? std::array<double, 2>{0, static_cast<double>(1 << format->depth)}
      : info.is_integer() ? std::array{info.lowest, info.largest + 1}
                          : input().picture.value_or(Picture()).get_range());
  // Normalising in float32 can put black and white a few ulps outside their exact values.
  const bool has_rounded_ends = !params().range && !info.is_integer() && input().picture;
  const double margin = has_rounded_ends ? 1e-6 * std::max(-impl->range[0], impl->range[1]) : 0;
  const CountProblem problem{
      Bins(params().bins, impl->range, margin, info.type,
           format != nullptr ? format->get_sample_shift() : 0, impl->hardware),
      info.type, impl->pixel_count / cell_count};
  add_output({{checked_product(impl->image_count, cell_count), impl->channel_count, params().bins},
              Type::int32,
              Layout::parse("NCB")});

  const CountKernel& kernel = simd::select_kernel(get_count_kernels(), problem, impl->hardware);
  impl->kernel_names = {kernel.name};
  const CountingStage& stage =
      impl->stage.emplace(kernel.create_kernel(problem, impl->hardware), info.type, format,
                          cell_count > 1, impl->hardware);
  impl->group_size =
      std::min({impl->channel_count, stage.counter->max_group_size, max_channel_group_size});
  impl->outliers_offset = impl->group_size * stage.get_workspace_bytes();
  impl->counts_offset =
      impl->outliers_offset +
      (params().counts_outliers ? batch() * impl->channel_count * sizeof(Outliers) : 0);
  const bool is_bayer = format != nullptr && format->is_bayer();
  impl->element_count =
      impl->image_count * (is_bayer ? 1 : impl->channel_count) * impl->pixel_count;
  impl->cost = impl->element_count * stage.counter->sample_cost;
  // Each part has a whole histogram of its own, so a large one has a single part.
  const size_t counts_bytes = output_requirements().bytes;
  const int max_parts = counts_bytes <= size_t{256} << 10 ? params().max_parts : 1;
  impl->workspace_bytes = impl->counts_offset + (max_parts > 1 ? counts_bytes : 0);
  set_impl(std::move(impl), max_parts);
}

int64_t Plan::batch() const noexcept { return output().shape[0]; }
int64_t Plan::pixels_per_image() const noexcept { return PlanImpl::get<Impl>(*this).pixel_count; }
std::array<double, 2> Plan::range() const noexcept { return PlanImpl::get<Impl>(*this).range; }

std::optional<ImageSize> Plan::get_image_size() const noexcept {
  const auto& impl = PlanImpl::get<Impl>(*this);
  if (!impl.has_image_axes()) return std::nullopt;
  return ImageSize{impl.image.width, impl.image.height};
}

void run(const Plan& plan, const FrameView& input, TensorView output,
         std::span<std::byte> workspace, Part part) {
  const auto* frame = std::get_if<FrameSpec>(&plan.params().input);
  if (frame == nullptr) throw_error("the input is a frame, but the Plan's is ", plan.input());
  check_frame(*frame, input);
  check_output(plan, output);
  count_cells(
      plan, [&](int64_t) { return frame->visible(); },
      [&](const CountTask& task) { add_frame_samples(input, task); }, output, workspace, part);
}

void run(const Plan& plan, ConstTensorView input, TensorView output, std::span<std::byte> workspace,
         Part part) {
  count_tensor(
      plan, input, [&](int64_t) { return PlanImpl::get<Impl>(plan).image; }, output, workspace,
      part);
}

void run(const Plan& plan, ConstTensorView input, std::span<const Rect> contents, TensorView output,
         std::span<std::byte> workspace, Part part) {
  if (!plan.get_image_size())
    throw_error("contents need the axes H and W, but the input is ", plan.input());
  count_tensor(
      plan, input,
      [&](int64_t image) { return image < std::ssize(contents) ? contents[image] : Rect{}; },
      output, workspace, part);
}

void finish(const Plan& plan, TensorView output, std::span<std::byte> workspace, int parts) {
  check_output(plan, output);
  std::byte* const first_part = check_workspace(plan, workspace, {0, parts});
  if (parts == 1) return;
  const auto& impl = PlanImpl::get<Impl>(plan);
  std::memset(output.data(), 0, plan.output_requirements().bytes);
  for (int index = 0; index < parts; ++index) {
    const std::byte* const part = check_workspace(plan, workspace, {index, parts});
    const auto add_words = [&](std::byte* totals, size_t offset, size_t bytes) {
      const auto* words = reinterpret_cast<const uint32_t*>(part + offset);
      for (size_t i = 0; i < bytes / sizeof(uint32_t); ++i) add_to_count(totals, i, words[i]);
    };
    add_words(output.data(), impl.counts_offset, plan.output_requirements().bytes);
    if (index > 0)
      add_words(first_part + impl.outliers_offset, impl.outliers_offset,
                impl.counts_offset - impl.outliers_offset);
  }
}

std::span<const Outliers> get_outliers(const Plan& plan, std::span<std::byte> workspace) {
  if (!plan.params().counts_outliers) throw_error("the Plan's counts_outliers is false");
  const auto& impl = PlanImpl::get<Impl>(plan);
  return {reinterpret_cast<const Outliers*>(check_workspace(plan, workspace, {}) +
                                            impl.outliers_offset),
          static_cast<size_t>(plan.batch() * impl.channel_count)};
}

}  // namespace tessera::ops::histogram
