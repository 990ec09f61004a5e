// permute reorders the axes of a tensor, or of RGB or grey video, and may tile the result.
//
//   gst-launch-1.0 videotestsrc num-buffers=30 ! video/x-raw,format=RGB !
//       permute permutation=0,3,1,2 ! fakesink

#include "tessera/ops/permute.h"

#include "elements/elements.h"
#include "elements/output_properties.h"
#include "meta/geometry_meta.h"
#include "tessera/tensor/compare.h"

namespace tessera::gst::permute {
namespace {

namespace op = ops::permute;

const auto permutation = make_integers_property(
    "permutation",
    "Output axis i is input axis permutation[i], outermost first as in NumPy: 0,3,1,2 turns NHWC "
    "into NCHW. Negative axes count from the end, and the length sets the rank. Unset: the order "
    "that layout names, else the axes reversed");
const auto layout = make_layout_property(
    "dense, with the input's axis names. With permutation, the capitals only name the result's "
    "axes; without it, they give their order");

/// Whether `hints` calls the axes of `result` what they are called already.
bool keeps_names(const Layout& hints, const TensorSpec& result) {
  const std::string& names = result.layout.axes();
  return names.ends_with(hints.axes()) || hints.axes().ends_with(names);
}

/// Keeps the geometry meta true of a tensor whose axes H and W get other names.
class PermuteProcessor : public TensorProcessor<op::Plan> {
 public:
  explicit PermuteProcessor(const op::Plan& plan) : TensorProcessor(plan) {
    is_identity = plan.is_identity();
    const TensorSpec& input = plan.input();
    const size_t input_y = input.axis_names().find('H');
    const size_t input_x = input.axis_names().find('W');
    if (std::max(input_x, input_y) >= Shape::max_dimensions) return;
    const std::span<const int> axes = plan.get_input_axes();
    const size_t y_axis = std::ranges::find(axes, static_cast<int>(input_y)) - axes.begin();
    const size_t x_axis = std::ranges::find(axes, static_cast<int>(input_x)) - axes.begin();
    if (std::max(x_axis, y_axis) >= plan.output().shape.rank()) return;

    if (plan.output().layout.axes().empty()) {
      // With no names, the outer of the two axes is y.
      change_ = x_axis < y_axis ? GeometryChange::transpose : GeometryChange::none;
    } else if (const std::string names = plan.output().axis_names();
               names[y_axis] != 'H' || names[x_axis] != 'W') {
      change_ = names[y_axis] == 'W' && names[x_axis] == 'H' ? GeometryChange::transpose
                                                             : GeometryChange::drop;
    }
    // A model's output has the meta too, and H and W are then only a guess.
    if (input.layout.is_unspecified()) {
      required_size_ = {input.shape[input_x], input.shape[input_y]};
    }
    is_identity &= change_ == GeometryChange::none;
  }

  void process_buffer(const BufferContext& context) override {
    TensorProcessor::process_buffer(context);
    if (change_ == GeometryChange::none) return;
    GstBuffer* buffer = context.output_buffer;
    if (required_size_ &&
        read_geometry_size(buffer) != ImageSize{required_size_->first, required_size_->second})
      return;
    (change_ == GeometryChange::transpose ? transpose_geometry_meta : remove_geometry_meta)(buffer);
  }

 private:
  enum class GeometryChange : uint8_t { none, transpose, drop };

  GeometryChange change_ = GeometryChange::none;
  /// If set, only a meta of this width and height describes the tensor's own axes.
  std::optional<std::pair<int64_t, int64_t>> required_size_;
};

const PropertyGroup<op::Params> properties{{&op::Params::permutation, permutation},
                                           {&op::Params::layout, layout},
                                           {&op::Params::pad_value, property::pad_value}};

/// All but Params::input.
op::Params read_params(const ProcessorConfig& config) {
  return properties.read(config.settings, {.input = {}, .max_parts = config.get_max_parts()});
}

void validate_config(const ProcessorConfig& config) { op::validate_settings(read_params(config)); }

std::unique_ptr<Processor> create_processor(const ProcessorConfig& config) {
  op::Params params = read_params(config);
  params.input = config.input.get_tensor();
  op::Plan plan(params);
  if (const auto& hints = config.downstream_hints.layout;
      hints && !params.layout && keeps_names(*hints, plan.output())) {
    params.layout = hints;
    params.permutation.assign_range(plan.get_input_axes());
    if (const auto stated = config.settings[permutation]) params.permutation = *stated;
    plan = op::Plan(params);
  }
  return std::make_unique<PermuteProcessor>(plan);
}

std::optional<TensorSpec> suggest_input(const Settings& settings, const DownstreamHints& hints) {
  if (!settings.has(permutation) && !settings[layout].value_or(Layout()).axes().empty()) {
    return suggest_same_tensor(settings, hints, layout);
  }
  std::optional<Shape> result = hints.shape;
  if (hints.layout && !hints.layout->axes().empty()) {
    // Names follow their axes, unless `layout` gives new ones.
    const std::string new_names = settings[layout].value_or(Layout()).axes();
    if (new_names.empty()) return suggest_same_tensor(settings, hints, layout);
    result = reorder_shape({.shape = *result, .layout = *hints.layout}, new_names);
    if (!result) return std::nullopt;
  }
  const std::vector<int64_t> axes = settings[permutation].value_or(std::vector<int64_t>());
  if (axes.size() > Shape::max_dimensions) return std::nullopt;
  if (!axes.empty()) result = result->with_rank(axes.size());
  const auto rank = static_cast<int64_t>(result->rank());
  std::vector<int64_t> extents(rank, 1);
  for (int64_t i = 0; i < rank; ++i) {
    const int64_t axis = axes.empty() ? rank - 1 - i : axes[i];
    extents[(axis % rank + rank) % rank] = (*result)[i];
  }
  return TensorSpec{Shape(extents)};
}

}  // namespace

bool register_factory(GstPlugin* plugin) {
  return register_transform(
      plugin,
      {.name = "permute",
       .long_name = "Permute axes",
       .classification = "Filter/Converter/Tensor",
       .description = "Reorders the axes of a tensor, or of RGB or grey video, and may tile it",
       .pads = {{"sink", make_tensor_sink_caps({dense_media}) + "; " +
                             make_video_sink_caps(VideoFormats::tensors)},
                {"src", make_tensor_src_caps({dense_media, tiled_media})}},
       .properties = properties.append_to(
           {property::flat, property::input_layout, property::video_direction})},
      {.validate_config = validate_config,
       .create_processor = create_processor,
       .suggest_input = suggest_input});
}

}  // namespace tessera::gst::permute
