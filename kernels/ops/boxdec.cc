#include "tessera/ops/boxdec.h"

#include <cstring>

#include "tessera/detection/box_decoder.h"
#include "tessera/detection/formats.h"
#include "tessera/ops/plan_impl.h"

namespace tessera::ops::boxdec {
namespace {

/// `instances` numbers the boxes in 16 bits.
constexpr int64_t max_box_count = 65535;
constexpr int64_t max_image_count = 4096;
constexpr int64_t max_keypoint_count = 4096;

struct Impl : PlanImpl {
  std::string_view format;
  std::optional<detection::BoxDecoder> decoder;
};

std::string normalize_format(std::string_view format) {
  std::string name = text::lower(text::trim(format));
  std::ranges::replace(name, '_', '-');
  return name;
}

std::vector<int32_t> resolve_classes(const Params& params, int64_t class_count) {
  std::vector<int32_t> classes;
  for (const std::string& name : params.classes)
    classes.append_range(params.labels.find_classes(name));
  std::ranges::sort(classes);
  if (class_count > 0 && !classes.empty() && classes.back() >= class_count)
    throw_error("classes has ", classes.back(), ", but the model has ", class_count, " classes");
  return classes;
}

}  // namespace

void validate_settings(const Params& params) {
  params.labels.validate_offset();
  const std::vector<std::string_view> formats = detection::get_format_names();
  if (!params.format.empty() && !std::ranges::contains(formats, normalize_format(params.format)))
    throw_error("unknown format '", params.format, "'; use ", text::join(formats, ", "));
  if (!(params.threshold >= 0 && params.threshold < 1 && static_cast<float>(params.threshold) < 1))
    throw_error("threshold ", params.threshold, " must be at least 0, and below 1");
  if (params.iou && !(*params.iou >= 0 && *params.iou <= 1))
    throw_error("iou ", *params.iou, " is outside 0 to 1");
  if (params.max_boxes < 1 || params.max_boxes > max_box_count)
    throw_error("max-boxes ", params.max_boxes, " is outside the limits of 1 to ", max_box_count);
  if (params.scores == ScoreKind::sigmoid)
    throw_error("scores=sigmoid is for topk; boxdec takes auto, logits or probabilities");
  if (params.keypoints < 0 || params.keypoints > max_keypoint_count)
    throw_error("keypoints ", params.keypoints, " is outside the limits of 0 to ",
                max_keypoint_count);
  if (params.keypoint_size != 2 && params.keypoint_size != 3)
    throw_error("a keypoint has 2 or 3 values, not ", params.keypoint_size);
  const auto is_size = [](double side) { return side > 0 && side <= limits::pixels_per_side; };
  if (params.anchors.size() % 2 != 0 || !std::ranges::all_of(params.anchors, is_size)) {
    throw_error("anchors ", text::join(params.anchors, ","),
                " must be pairs of a width and a height, in pixels");
  }
  detection::validate_input_size(params.input_size);
}

Plan::Plan(Params params) : BasicPlan(std::move(params)) {
  const transfer::DefaultFloatEnvironment environment;
  const Params& settings = this->params();
  validate_settings(settings);
  check_tensor_count(settings.inputs.size());
  for (const TensorSpec& spec : settings.inputs) add_input(spec);
  auto [format, heads] = detection::select_format(
      {settings.inputs, settings.input_size, settings.keypoints, settings.keypoint_size,
       settings.anchors},
      normalize_format(settings.format), settings.labels.get_class_count());
  if (heads.get_class_count() > 0) settings.labels.check_class_count(heads.get_class_count());
  if (settings.box_units == BoxUnits::normalized &&
      heads.unit_rule != detection::UnitRule::normalized_or_pixels) {
    throw_error("box-units=normalized does not apply to the raw heads of format=", format);
  }

  const int64_t image_count = heads.image_count;
  if (image_count > max_image_count)
    throw_error("the heads hold ", image_count, " images, past the limit of ", max_image_count);
  add_output({.shape = {image_count}, .type = Type::int32, .name = "count"});
  add_output({.shape = {image_count, settings.max_boxes, 6}, .name = "boxes"});
  if (const int64_t count = heads.get_keypoint_count(); count > 0)
    add_output({.shape = {image_count, settings.max_boxes, count, 3}, .name = "keypoints"});
  if (heads.prototypes) {
    add_output({.shape = {image_count, heads.prototypes->height, heads.prototypes->width},
                .type = Type::uint16,
                .layout = Layout::parse("NHW"),
                .name = "instances"});
  }

  auto impl = std::make_shared<Impl>();
  impl->format = format;
  detection::BoxDecoder::Options options{
      {static_cast<float>(settings.threshold), settings.scores,
       resolve_classes(settings, heads.get_class_count())},
      static_cast<float>(settings.iou.value_or(heads.default_iou)),
      settings.class_agnostic,
      settings.max_boxes,
      settings.box_units,
      settings.input_size};
  impl->workspace_bytes =
      impl->decoder.emplace(settings.inputs, std::move(heads), std::move(options), impl->hardware)
          .get_workspace_bytes();
  impl->kernel_names = {format};
  for (size_t index = 0; index < input_count(); ++index) {
    impl->element_count += input(index).shape.elements();
    impl->cost += input_requirements(index).bytes;
  }
  impl->max_parts = static_cast<int>(image_count);
  set_impl(std::move(impl), settings.max_parts);
}

std::string_view Plan::get_format() const noexcept { return PlanImpl::get<Impl>(*this).format; }

void run(const Plan& plan, std::span<const ConstTensorView> inputs,
         std::span<const ImageMapping> mappings, std::span<const TensorView> outputs,
         std::span<std::byte> workspace, Part part) {
  check_all_views(plan, inputs, outputs);
  std::byte* const scratch = check_workspace(plan, workspace, part);
  const detection::BoxDecoder& decoder = *PlanImpl::get<Impl>(plan).decoder;
  const detection::Heads& heads = decoder.get_heads();
  const int64_t image_count = heads.image_count;
  if (std::ssize(mappings) > image_count) {
    throw_error("the geometry describes ", mappings.size(), " images, but the heads hold ",
                image_count);
  }
  const transfer::DefaultFloatEnvironment environment;
  detection::HeadImage image{};
  for (size_t index = 0; index < inputs.size(); ++index)
    image.tensors[index] = inputs[index].data();
  for (image.index = part.index; image.index < image_count; image.index += part.count) {
    const auto get_image = [&](size_t index) {
      const size_t bytes = plan.output_requirements(index).bytes / image_count;
      return outputs[index].bytes().subspan(image.index * bytes, bytes);
    };
    const bool has_keypoints = heads.get_keypoint_count() > 0;
    const auto boxes = get_image(1);
    const auto keypoints = has_keypoints ? get_image(2) : std::span<std::byte>();
    const auto instances =
        heads.prototypes ? get_image(outputs.size() - 1) : std::span<std::byte>();
    int32_t count = 0;
    if (mappings.empty() || image.index < std::ssize(mappings)) {
      count = decoder.decode_image(image, mappings.empty() ? nullptr : &mappings[image.index],
                                   {boxes.data(), keypoints.data(), instances.data()}, scratch);
    } else {
      std::ranges::fill(instances, std::byte{0});
    }
    std::memcpy(get_image(0).data(), &count, sizeof(count));
    for (const std::span<std::byte> rows : {boxes, keypoints})
      std::ranges::fill(rows.subspan(rows.size() / plan.params().max_boxes * count), std::byte{0});
  }
}

}  // namespace tessera::ops::boxdec
