// The properties that say what is written, and what downstream's caps add to them.
#pragma once

#include "tessera/model/model.h"
#include "transform/processor.h"

namespace tessera::gst {

namespace property {
inline const auto pad_value = make_real_property(
    "pad-value", "The real value of a layout's padding; 0 is stored as the zero point");
extern const Property<model::Manifest> model;
}  // namespace property

/// Returns load(path). An Error from it becomes a ResourceError.
template <auto load>
auto load_resource(const std::string& path) {
  auto resource = capture_error([&] { return load(path); });
  if (resource) return *resource;
  std::error_code ignored;
  throw ResourceError(std::filesystem::exists(path, ignored) ? EINVAL : ENOENT, resource.error());
}

/// Each element says what its own `type` and `layout` default to.
Property<Type> make_type_property(std::string_view meaning, std::string_view unset);
Property<Layout> make_layout_property(std::string_view unset);

/// Appends scale, multiplier, zero-point and their per-channel forms.
PropertyList append_quantization_properties(PropertyList list);
ops::QuantizationParams read_quantization(const Settings& settings);

/// Appends those, and the rest of what quanttess and preproc share, except `type` and `layout`.
PropertyList append_output_properties(PropertyList list);
/// Without a model, what the properties leave unset comes from downstream.
ops::OutputParams read_output(const ProcessorConfig& config, const Property<Type>& type,
                              const Property<Layout>& layout);
/// Empty if unset.
std::string read_model_input(const ProcessorConfig& config);

/// NCHW or NHWC, if only that reordering of `input` has the shape of `hints`.
std::optional<Layout> infer_layout(const TensorSpec& input, const DownstreamHints& hints);

/// For TransformSpec::suggest_input, where the output is the input in another `layout`.
std::optional<TensorSpec> suggest_same_tensor(const Settings& settings,
                                              const DownstreamHints& hints,
                                              const Property<Layout>& layout);

}  // namespace tessera::gst
