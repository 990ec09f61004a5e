// From a model's input to the MLA: what preproc and quanttess must write.
#include <algorithm>

#include "tessera/model/sima/graph.h"
#include "tessera/tensor/compare.h"

namespace tessera::model {
namespace {

using enum Stage::Kind;

const Node& select_input(const StageGraph& graph, std::string_view name) {
  const std::span<const Node> inputs = graph.inputs();
  if (!std::ranges::contains(inputs, name, &Node::name)) name = text::trim(name);
  if (name.empty() && inputs.size() == 1) return inputs[0];
  std::vector<const Node*> matches;
  std::vector<std::string_view> names;
  for (const Node& input : inputs) {
    if (names.size() < 16) names.push_back(input.name);
    const auto reads_image = [](Port port) {
      const Stage& stage = *port.stage;
      return (stage.kind == quantize || stage.kind == cast || stage.kind == tessellate) &&
             is_image_shape(with_error_context(stage.label, [&] { return stage.input_shape(); }));
    };
    if (name.empty() ? std::ranges::any_of(graph.readers(input), reads_image)
                     : input.name == name) {
      matches.push_back(&input);
    }
  }
  if (matches.size() == 1) return *matches[0];
  if (!name.empty())
    throw_error("model-input '", name, "' is not one of ", text::join(names, ", "));
  throw_error("it has ", inputs.size(), " inputs, of which ", matches.size(),
              " are images; set model-input to one of ", text::join(names, ", "));
}

std::vector<const Stage*> trace_to_mla(const StageGraph& graph, const Node& input) {
  std::vector<const Stage*> path;
  for (const Node* node = &input;;) {
    const std::span<const Port> readers = graph.readers(*node);
    if (readers.size() != 1) {
      throw_error(readers.size(), " stages read node '", node->name, "' on its way to the MLA");
    }
    const auto [stage, index] = readers[0];
    if (stage->kind == mla) return path;
    if (stage->kind == unknown)
      with_error_context(stage->label, [s = stage] { s->throw_unsupported_kernel(); });
    if (stage->kind != pass_through) path.push_back(stage);
    check_path_length(path.size(), input);
    node = &stage->outputs[index];
  }
}

/// The tensor that the application would give the pack's own first stage.
TensorSpec get_original_spec(const Stage& first) {
  TensorSpec spec{first.input_shape()};
  if (first.kind == tessellate) spec.type = first.type("frame_type");
  if (first.has("in_dtype")) spec.type = first.type("in_dtype");
  first.inputs[0].check_size(spec);
  return spec;
}

void apply_stage(const Stage& stage, InputDescription& input) {
  TensorSpec& spec = input.spec;
  const bool converts = stage.kind == quantize || stage.kind == cast;
  if (spec.layout.is_mla() || (converts && input.is_converted)) stage.throw_unsupported_kernel();
  stage.check_reads(spec.shape);
  input.is_converted |= converts;
  if (stage.kind == quantize) {
    spec.type = stage.type("output_data_type");
    if (stage.has("num_bits") && stage.integer("num_bits") != type_info(spec.type).bits) {
      throw_error("num_bits is ", stage.integer("num_bits"), " for type ", spec.type);
    }
    input.channel_params = stage.channel_params();
    input.rounding = stage.rounding();
    spec.quantization = input.channel_params.quantization(spec.shape.rank());
  } else if (stage.kind == cast) {
    stage.check_reads("in_dtype", spec.type);
    spec.type = stage.type("out_dtype");
  } else if (stage.kind == reshape && have_same_extents(stage.output_shape(), spec.shape)) {
    spec = spec.with_rank(stage.output_shape().rank());
  } else if (stage.kind == tessellate) {
    stage.check_reads("frame_type", spec.type);
    spec = stage.tiled(spec.shape);
    spec.quantization = input.channel_params.quantization(spec.shape.rank());
  } else {
    stage.throw_unsupported_kernel();
  }
  if (converts && stage.output_shape() != spec.shape) {
    throw_error("it turns shape ", spec.shape, " into ", stage.output_shape());
  }
  stage.outputs[0].check_size(spec);
}

InputDescription describe_input(const StageGraph& graph, std::string_view name) {
  const Node& node = select_input(graph, name);
  const std::vector<const Stage*> path = trace_to_mla(graph, node);
  if (path.empty()) throw_error("input '", node.name, "' has no stage to give its shape and type");
  InputDescription input{
      node.name, with_error_context(path[0]->label, [&] { return get_original_spec(*path[0]); }),
      node.range};
  for (const Stage* stage : path)
    with_error_context(stage->label, [&] { apply_stage(*stage, input); });
  if (!input.spec.layout.is_mla()) input.spec.layout = make_dense_layout(input.spec.shape);
  return input;
}

}  // namespace

std::optional<ImageSize> Manifest::find_image_size() const {
  try {
    const Shape shape = describe_input(*graph_, {}).spec.shape;
    if (is_image_shape(shape)) return ImageSize{shape[2], shape[1]};
  } catch (const Error&) {
    // The heads are usable even if an input's stages are not.
  }
  return std::nullopt;
}

void Manifest::validate_input(std::string_view input_name) const {
  with_error_context(graph_->label, [&] { describe_input(*graph_, input_name); });
}

void Manifest::configure(ops::preproc::Params& params, std::string_view input_name) const {
  with_error_context(graph_->label,
                     [&] { apply_description(describe_input(*graph_, input_name), params); });
}

void Manifest::configure(ops::quanttess::Params& params, std::string_view input_name) const {
  with_error_context(graph_->label,
                     [&] { apply_description(describe_input(*graph_, input_name), params); });
}

}  // namespace tessera::model
