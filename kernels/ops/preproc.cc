#include "tessera/ops/preproc.h"

#include "tessera/image/image_pipeline.h"
#include "tessera/image/regions.h"
#include "tessera/ops/preproc_settings.h"
#include "tessera/ops/range_check.h"
#include "tessera/ops/resolve.h"

namespace tessera::ops::preproc {
namespace {

struct Impl : PlanImpl {
  std::optional<image::ImagePipeline> pipeline;
  std::vector<Rect> slices;
};

const image::ImagePipeline& get_pipeline(const Plan& plan) {
  return *PlanImpl::get<Impl>(plan).pipeline;
}

/// Nothing if no part of `region` is inside the source.
std::optional<image::ImageGeometry> find_geometry(const Plan& plan, const Rect& region) {
  const image::ResizeProblem& problem = get_pipeline(plan).get_problem();
  const Rect source = region.intersection(problem.source);
  return source.empty() ? std::nullopt : std::optional(image::ImageGeometry(problem, source));
}

void run_pipeline(const Plan& plan, const FrameView& input, std::span<const Rect> regions,
                  TensorView output, std::span<std::byte> workspace, Part part) {
  check_frame(plan.params().input, input);
  check_output(plan, output);
  get_pipeline(plan).run(input, regions, output.data(), check_workspace(plan, workspace, part),
                         part);
}

}  // namespace

Plan::Plan(Params params) : BasicPlan(std::move(params)) {
  const transfer::DefaultFloatEnvironment environment;
  const Params& settings = this->params();
  add_input(settings.input.logical_tensor());
  validate_settings(settings);
  auto [problem, slices, border_levels] = resolve_settings(settings);
  const image::ColorTransform color(problem, settings.pixel_max.value_or(1), settings.mean,
                                    settings.std);

  // In the order of image::ImageAxis.
  const TensorSpec images{
      .shape = {std::max<int64_t>(problem.batch_size, 1), color.get_channel_count(),
                problem.size.height, problem.size.width},
      .layout = Layout::parse("NCHW"),
      .picture = color.get_picture()};
  const Layout default_layout = Layout::parse("NHWC");
  const Layout layout = settings.output.layout.value_or(default_layout);
  auto [spec, source_axes] = permute_spec(images, layout.axes().empty() ? default_layout : layout);
  spec.layout = layout;
  const Type type = settings.output.type.value_or(Type::float32);
  const auto [quantization, encoding] = resolve_quantization(spec, type, settings.output);
  spec.type = type;
  spec.quantization = quantization;
  add_output(std::move(spec));
  check_image_range(output(), settings.output,
                    {.has_default_normalization = !settings.has_normalization(),
                     .may_have_normalization = settings.has_normalization()});

  auto impl = std::make_shared<Impl>();
  const image::ImagePipeline& pipeline = impl->pipeline.emplace(
      image::ImageProblem(problem, color, border_levels, output(),
                          {std::move(source_axes), encoding, settings.output.pad_value},
                          impl->hardware),
      impl->hardware);
  impl->slices = std::move(slices);
  impl->kernel_names = pipeline.get_kernel_names();
  impl->element_count = images.shape.elements();
  impl->cost = pipeline.get_cost();
  impl->max_parts = pipeline.get_max_parts();
  impl->workspace_bytes = pipeline.get_workspace_bytes();
  set_impl(std::move(impl), settings.max_parts);
}

Matrix Plan::matrix() const noexcept { return matrix(params().input.visible()); }

Matrix Plan::matrix(const Rect& region) const noexcept {
  const auto geometry = find_geometry(*this, region);
  return geometry ? geometry->compute_matrix(params().input.orientation) : Matrix{};
}

Rect Plan::get_content_rect(const Rect& region) const noexcept {
  const auto geometry = find_geometry(*this, region);
  return geometry ? geometry->upright_content_rect : Rect{};
}

std::optional<Rect> Plan::prepare_roi(const Rect& roi) const noexcept {
  const Params& settings = params();
  if (settings.roi_min_size > 0 && std::min(roi.width, roi.height) < settings.roi_min_size)
    return std::nullopt;
  return image::expand_roi(roi, settings.roi_margin, settings.roi_square,
                           settings.input.pixel_aspect_ratio);
}

std::span<const Rect> Plan::get_slices() const noexcept {
  return PlanImpl::get<Impl>(*this).slices;
}

void run(const Plan& plan, const FrameView& input, TensorView output,
         std::span<std::byte> workspace, Part part) {
  if (const int64_t batch_size = plan.params().get_batch_size(); batch_size > 0)
    throw_error("the Plan's batch_size is ", batch_size, ", so run() needs regions");
  run_pipeline(plan, input, {}, output, workspace, part);
}

void run(const Plan& plan, const FrameView& input, std::span<const Rect> regions, TensorView output,
         std::span<std::byte> workspace, Part part) {
  if (plan.params().get_batch_size() == 0)
    throw_error("the Plan's batch_size is 0, so run() takes no regions");
  run_pipeline(plan, input, regions, output, workspace, part);
}

}  // namespace tessera::ops::preproc
