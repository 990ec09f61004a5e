#include "elements/model_output.h"

#include <numeric>

#include "tessera/model/check_quantization.h"
#include "tessera/ops/resolve.h"

namespace tessera::gst {
namespace {

const auto tensor_scales = make_reals_property(
    "tensor-scales", "Instead of scale, one for each tensor of a buffer, such as 0.02,0.004");
const auto tensor_zero_points = make_integers_property(
    "tensor-zero-points",
    "Instead of zero-point, one for each tensor of a buffer, such as 24,-128");

/// Tensor caps must give the MLA's outputs, one by one or back to back.
void check_raw_caps(const std::vector<TensorSpec>& tensors, const model::RawOutput& raw,
                    const std::vector<TensorSpec>& heads) {
  if (tensors.empty()) return;
  std::vector<size_t> sizes;
  for (const TensorSpec& tensor : tensors) {
    sizes.push_back(tensor.requirements().bytes);
    const auto is_stored_alike = [&](const TensorSpec& head) {
      return head.layout == tensor.layout && head.type == tensor.type;
    };
    if (!tensor.layout.is_dense() && std::ranges::none_of(heads, is_stored_alike)) {
      throw_error("the input is ", tensor, ", but no output of the model is tiled like that");
    }
  }
  const size_t total = std::accumulate(raw.output_bytes.begin(), raw.output_bytes.end(), size_t{0});
  if (sizes != raw.output_bytes && sizes != std::vector{total}) {
    throw_error("the input's tensors have ", text::join(sizes, ", "),
                " bytes, but the model's raw ", "output has ", text::join(raw.output_bytes, ", "));
  }
}

/// For tensor `index` of `count`.
ops::QuantizationParams read_tensor_quantization(const Settings& settings, size_t index,
                                                 size_t count) {
  ops::QuantizationParams params = read_quantization(settings);
  const auto read_entry = [&](const auto& property, auto& field, bool is_set) {
    const auto values = settings[property];
    if (!values) return;
    if (is_set)
      throw_error(property.name, " is set, and so is another property for the same value");
    if (values->size() != count)
      throw_error(property.name, " has ", values->size(), " values for ", count, " tensors");
    field = (*values)[index];
  };
  read_entry(tensor_scales, params.scale, params.has_scale());
  read_entry(tensor_zero_points, params.zero_point,
             params.zero_point || !params.channel_zero_points.empty());
  return params;
}

}  // namespace

PropertyList append_model_output_properties(PropertyList list) {
  list.insert(list.end(),
              {property::input_layout, property::model, tensor_scales, tensor_zero_points});
  return append_quantization_properties(std::move(list));
}

std::string make_model_output_caps() {
  return make_tensor_sink_caps({dense_media, tiled_media, "application/octet-stream"});
}

void ModelOutput::validate_config(const ProcessorConfig& config) {
  const Settings& settings = config.settings;
  const size_t count =
      std::max(settings[tensor_scales].value_or(std::vector<double>()).size(),
               settings[tensor_zero_points].value_or(std::vector<int64_t>()).size());
  for (size_t index = 0; index < std::max<size_t>(count, 1); ++index)
    ops::validate_settings(read_tensor_quantization(settings, index, count));
  if (!settings.has(property::model)) return;
  if (const auto input_layout = settings[property::input_layout])
    throw_error("input-layout is ", *input_layout, ", but model sets the input's layouts");
  const ModelOutput checked(config);
}

ModelOutput::ModelOutput(const ProcessorConfig& config) : heads_(config.input.tensors) {
  const auto manifest = config.settings[property::model];
  if (manifest) {
    ops::detessdequant::Params params{.inputs = {},
                                      .quantization = read_quantization(config.settings)};
    raw_ = manifest->configure(params);
    heads_ = std::move(params.inputs);
    check_raw_caps(config.input.tensors, raw_, heads_);
  } else if (heads_.empty()) {
    throw_error(
        "the input is plain bytes (application/octet-stream); set model, or give it tensor caps");
  }
  for (size_t index = 0; index < heads_.size(); ++index) {
    TensorSpec& head = heads_[index];
    const auto params = read_tensor_quantization(config.settings, index, heads_.size());
    if (manifest) {
      model::check_quantization(params, head);
      continue;
    }
    // A list needs an entry for a float tensor too, which 1 and 0 fill.
    const bool is_neutral = config.settings.has(tensor_scales) && params.scale == 1 &&
                            params.zero_point.value_or(0) == 0;
    if (type_info(head.type).takes_scale() || !is_neutral)
      head.quantization = ops::override_quantization(head.quantization, params, head).quantization;
    raw_.output_bytes.push_back(head.requirements().bytes);
    raw_.heads.push_back({index, 0, raw_.output_bytes.back()});
  }
}

size_t find_tensor(const std::vector<TensorSpec>& tensors, std::string_view name) {
  // An exact name wins over a trimmed one, and a name over a number.
  for (const std::string_view spelling : {name, text::trim(name)}) {
    const auto found = std::ranges::find(tensors, spelling, &TensorSpec::name);
    if (found != tensors.end()) return found - tensors.begin();
  }
  std::vector<std::string> known;
  for (size_t index = 0; index < tensors.size(); ++index) {
    if (text::trim(name) == text::concat(index)) return index;
    known.push_back(tensors[index].name.empty() ? text::concat(index) : tensors[index].name);
  }
  throw_error("tensor '", name, "' is not one of ", text::join(known, ", "));
}

}  // namespace tessera::gst
