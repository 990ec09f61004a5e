#include "elements/output_properties.h"

#include "tessera/tensor/compare.h"

namespace tessera::gst {
namespace {

const PropertyGroup<ops::QuantizationParams> quantization_properties{
    {&ops::QuantizationParams::scale,
     make_real_property(
         "scale",
         "The real value of one step, as in ONNX and TFLite: q = saturate(round(x / scale) + "
         "zero-point). 0: unset")},
    {&ops::QuantizationParams::multiplier,
     make_real_property("multiplier",
                        "SiMa's convention, instead of scale: q = saturate(round(x * "
                        "multiplier) + zero-point). 0: unset")},
    {&ops::QuantizationParams::zero_point,
     make_integer_property("zero-point",
                           "The stored integer that means 0. The lowest value, -2147483648: unset",
                           G_MININT)},
    {&ops::QuantizationParams::channel_scales,
     make_reals_property(
         "channel-scales",
         "Instead of scale, one for each index along channel-axis, such as 0.1,0.2,0.4")},
    {&ops::QuantizationParams::channel_zero_points,
     make_integers_property(
         "channel-zero-points",
         "Instead of zero-point, one for each index along channel-axis, such as 0,-5,3")},
    {&ops::QuantizationParams::channel_axis,
     make_text_property("channel-axis",
                        "The axis of channel-scales and channel-zero-points: a letter of the "
                        "layout, or a number that "
                        "counts from the outermost axis. Unset: C")}};

const auto model_input = make_text_property(
    "model-input", "Which input of model this makes. Unset: its only input, or its only image");
const PropertyGroup<ops::OutputParams> output_properties{
    {&ops::OutputParams::rounding,
     make_choice_property<Rounding>("rounding",
                                    "How values become integers: even (to nearest, ties to even), "
                                    "away (to nearest, ties away from "
                                    "0), zero (truncate), up or down. Unset: from model, else even",
                                    {std::from_range, rounding_names}, "")},
    {&ops::OutputParams::scale_rule,
     make_choice_property<ScaleRule>("scale-rule",
                                     "How the mx types pick each block's scale: floor (the OCP "
                                     "rule, which may clip the largest "
                                     "value) or ceil (as cuBLAS, which never clips)",
                                     {"floor", "ceil"}, "floor")},
    {&ops::OutputParams::check_range,
     make_bool_property(
         "check-range",
         "Whether a normalisation or quantisation that would clip or flatten the input is an error",
         true)},
    {&ops::OutputParams::pad_value, property::pad_value}};

void apply_quantization_hints(const DownstreamHints& hints, ops::QuantizationParams& params) {
  if (!params.has_scale()) {
    if (hints.scales.size() == 1) params.scale = hints.scales[0];
    if (hints.scales.size() > 1) params.channel_scales = hints.scales;
  }
  if (!params.zero_point && params.channel_zero_points.empty()) {
    if (hints.zero_points.size() == 1) params.zero_point = hints.zero_points[0];
    if (hints.zero_points.size() > 1) params.channel_zero_points = hints.zero_points;
  }
  if (params.channel_axis || !hints.channel_axis) return;
  params.channel_axis = hints.channel_axis;
  // Downstream's number counts the output's axes, which may not be in the input's order.
  if (hints.layout && !hints.layout->axes().empty()) {
    const std::vector<int64_t> ones(hints.layout->axes().size(), 1);
    const TensorSpec output{.shape = hints.shape.value_or(Shape(ones)), .layout = *hints.layout};
    params.channel_axis =
        output.axis_names().substr(output.find_axis(*hints.channel_axis, "channel-axis"), 1);
  }
}

}  // namespace

const Property<model::Manifest> property::model = make_parsed_property(
    "model",
    "A SiMa model's manifest (*_mpk.json), which sets shapes, types, quantisation and layouts. A "
    "property that contradicts it is an error",
    load_resource<tessera::model::Manifest::load>);

Property<Type> make_type_property(std::string_view meaning, std::string_view unset) {
  std::vector<std::string_view> names;
  for (const TypeInfo& info : all_types()) names.push_back(info.name);
  return make_parsed_property(
      "type",
      text::concat(meaning, ". Unset: ", unset, ". The types are ", text::join(names, ", ")),
      parse_type);
}

Property<Layout> make_layout_property(std::string_view unset) {
  return make_parsed_property(
      "layout",
      text::concat("The order of the output in memory: dense (NHWC, NCHW), blocked (NCHW16c), "
                   "tenstorrent, or MLA tiles of HxWxC or DxHxWxC (mla:32x128x3, mla-c16:1x80x64, "
                   "mla-cblock:1x80x64). Unset: ",
                   unset),
      Layout::parse);
}

PropertyList append_quantization_properties(PropertyList list) {
  return quantization_properties.append_to(std::move(list));
}

ops::QuantizationParams read_quantization(const Settings& settings) {
  return quantization_properties.read(settings, {});
}

PropertyList append_output_properties(PropertyList list) {
  list.insert(list.end(), {property::model, model_input, property::flat});
  return append_quantization_properties(output_properties.append_to(std::move(list)));
}

ops::OutputParams read_output(const ProcessorConfig& config, const Property<Type>& type,
                              const Property<Layout>& layout) {
  const auto& [settings, input, hints] = config;
  ops::OutputParams params{.quantization = read_quantization(settings)};
  if (!settings.has(property::model)) {
    params.type = hints.type;
    params.layout = hints.layout;
    params.is_quantization_fixed = !hints.scales.empty();
    apply_quantization_hints(hints, params.quantization);
  }
  settings.read(type, params.type);
  settings.read(layout, params.layout);
  return output_properties.read(settings, std::move(params));
}

std::string read_model_input(const ProcessorConfig& config) {
  const std::optional<std::string> name = config.settings[model_input];
  if (name && !config.settings.has(property::model))
    throw_error("model-input is '", *name, "', but model is unset");
  return name.value_or("");
}

std::optional<Layout> infer_layout(const TensorSpec& input, const DownstreamHints& hints) {
  if (!hints.shape || have_same_extents(input.shape, *hints.shape)) return std::nullopt;
  for (const char* axes : {"NCHW", "NHWC"}) {
    const std::optional<Shape> reordered = reorder_shape(input, axes);
    if (reordered && have_same_extents(*reordered, *hints.shape)) return Layout::parse(axes);
  }
  return std::nullopt;
}

std::optional<TensorSpec> suggest_same_tensor(const Settings& settings,
                                              const DownstreamHints& hints,
                                              const Property<Layout>& layout) {
  const TensorSpec output{.shape = *hints.shape,
                          .layout = hints.layout.value_or(settings[layout].value_or(Layout()))};
  const std::optional<Layout> input_layout = settings[property::input_layout];
  if (output.layout.axes().empty()) {
    const bool is_dense = input_layout && input_layout->is_dense();
    return TensorSpec{.shape = output.shape, .layout = is_dense ? *input_layout : Layout()};
  }
  const std::string axes = input_layout ? input_layout->axes() : "NHWC";
  const std::optional<Shape> shape = reorder_shape(output, axes);
  if (!shape) return std::nullopt;
  return TensorSpec{.shape = *shape, .layout = Layout::parse(axes)};
}

}  // namespace tessera::gst
