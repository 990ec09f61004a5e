// From the MLA to a model's heads: what detessdequant must read.
#include <algorithm>

#include "tessera/model/check_quantization.h"
#include "tessera/model/sima/graph.h"
#include "tessera/tensor/compare.h"
#include "tessera/tensor/limits.h"

namespace tessera::model {
namespace {

using enum Stage::Kind;

struct Head {
  const Stage* source = nullptr;
  RawOutput::Head location{};
  /// As it lies in the MLA's output.
  TensorSpec spec = {};
  /// What the pack's own stages have made of it so far.
  TensorSpec result = {};
};

/// The inputs of a closing pass_through, else every node that nothing reads.
std::vector<const Node*> find_output_nodes(const StageGraph& graph, bool& is_ordered) {
  std::vector<const Node*> listed;
  std::vector<const Node*> unread;
  for (const Stage& stage : graph.stages()) {
    for (size_t index = 0; index < stage.outputs.size(); ++index) {
      if (!graph.readers(stage.outputs[index]).empty()) continue;
      unread.push_back(&stage.outputs[index]);
      if (stage.kind == pass_through) listed.push_back(&stage.inputs[index]);
    }
  }
  is_ordered = !listed.empty();
  return is_ordered ? listed : unread;
}

/// The outputs that lead to `last`, starting with the MLA's.
std::vector<Port> trace_from_mla(const StageGraph& graph, const Node& last) {
  std::vector<Port> path;
  for (const Node* node = &last;;) {
    const Port port = graph.writer(*node);
    if (port.stage == nullptr) throw_error("head '", last.name, "' does not come from the MLA");
    const Stage& stage = *port.stage;
    if (stage.kind == unknown)
      with_error_context(stage.label, [&] { stage.throw_unsupported_kernel(); });
    if (stage.kind != pass_through) path.insert(path.begin(), port);
    if (stage.kind == mla) return path;
    check_path_length(path.size(), last);
    node = &stage.inputs[stage.kind == pass_through ? port.index : 0];
  }
}

void unpack_span(const Stage& stage, size_t index, RawOutput::Head& location) {
  const std::vector<Shape> shapes = stage.shapes("tensor_shapes");
  if (shapes.size() != stage.outputs.size()) {
    throw_error("it has ", shapes.size(), " tensor_shapes for ", stage.outputs.size(), " outputs");
  }
  int64_t total = 0;
  for (size_t span = 0; span < shapes.size(); ++span) {
    stage.outputs[span].check_size({shapes[span], Type::int8});
    if (span == index) location.offset += total;
    total += stage.outputs[span].bytes;
  }
  stage.inputs[0].check_size({{total}, Type::int8});
  location.bytes = stage.outputs[index].bytes;
}

/// A slice or a reshape names no type, so the first stage that converts must.
Type find_dense_type(std::span<const Port> path) {
  for (const auto [stage, index] : path) {
    if (stage->kind == dequantize) return stage->type("input_data_type");
    // Older packs leave it out, and cast nothing else.
    if (stage->kind == cast)
      return stage->has("in_dtype") ? stage->type("in_dtype") : Type::bfloat16;
  }
  throw_error("no stage gives the type of node '", path[0].stage->inputs[0].name, "'");
}

TensorSpec get_stored_spec(std::span<const Port> path) {
  const Stage& first = *path[0].stage;
  TensorSpec spec = first.kind == detessellate
                        ? first.tiled(Shape(first.integers("frame_shape")))
                        : TensorSpec{first.input_shape(), find_dense_type(path)};
  first.inputs[0].check_size(spec);
  return spec;
}

void apply_slice(const Stage& stage, TensorSpec& spec) {
  if (!spec.layout.is_dense() || spec.quantization.per_channel()) stage.throw_unsupported_kernel();
  const std::vector<int64_t> begin = stage.integers("begin");
  std::vector<int64_t> extents = stage.integers("end");
  const size_t rank = spec.shape.rank();
  bool inside = begin.size() == rank && extents.size() == rank;
  for (size_t axis = 0; inside && axis < rank; ++axis) {
    inside = begin[axis] >= 0 && begin[axis] < extents[axis] && extents[axis] <= spec.shape[axis];
  }
  if (!inside) throw_error("its begin and end are not inside shape ", spec.shape);
  Strides strides = spec.byte_strides();
  for (size_t axis = 0; axis < rank; ++axis) {
    strides.offset += begin[axis] * strides.bytes[axis];
    extents[axis] -= begin[axis];
  }
  spec.shape = Shape(extents);
  spec.strides = strides;
}

void apply_reshape(const Shape& shape, TensorSpec& spec) {
  const bool is_plain = spec.layout.is_dense() && !spec.strides && !spec.quantization.per_channel();
  if (is_plain && shape.elements() == spec.shape.elements()) {
    spec.shape = shape;
  } else if (have_same_extents(spec.shape, shape)) {
    spec = spec.with_rank(shape.rank());
  } else {
    throw_error("reshaping ", spec, " to ", shape, " is not supported");
  }
}

void apply_stage(const Stage& stage, bool is_first, Head& head) {
  TensorSpec& spec = head.spec;
  TensorSpec& result = head.result;
  if (stage.kind != detessellate) stage.check_reads(result.shape);
  if (stage.kind == detessellate && is_first) {
    result.shape = Shape(stage.integers("frame_shape"));
  } else if (stage.kind == dequantize && type_info(result.type).is_integer()) {
    stage.check_reads("input_data_type", result.type);
    spec.quantization = stage.channel_params().quantization(spec.shape.rank());
    result.type = Type::float32;
  } else if (stage.kind == cast && !type_info(stage.type("out_dtype")).is_integer()) {
    stage.check_reads("in_dtype", result.type);
    result.type = stage.type("out_dtype");
  } else if (stage.kind == slice) {
    apply_slice(stage, spec);
    result.shape = spec.shape;
  } else if (stage.kind == reshape) {
    apply_reshape(stage.output_shape(), spec);
    result.shape = spec.shape;
  } else {
    stage.throw_unsupported_kernel();
  }
  if (stage.output_shape() != result.shape) {
    throw_error("its result has shape ", result.shape, ", but output_shapes has ",
                stage.output_shape());
  }
  spec.requirements();
  stage.outputs[0].check_size(result);
}

Head trace_head(const StageGraph& graph, const Node& last) {
  const std::vector<Port> whole_path = trace_from_mla(graph, last);
  const Port start = whole_path[0];
  Head head{start.stage,
            {start.index, 0, static_cast<size_t>(start.stage->outputs[start.index].bytes)}};
  std::span<const Port> path = std::span(whole_path).subspan(1);
  for (; !path.empty() && path[0].stage->kind == unpack; path = path.subspan(1)) {
    with_error_context(path[0].stage->label,
                       [&] { unpack_span(*path[0].stage, path[0].index, head.location); });
  }
  if (path.empty()) throw_error("head '", last.name, "' has no stage to give its shape and type");

  head.spec = with_error_context(path[0].stage->label, [&] { return get_stored_spec(path); });
  head.result = {head.spec.shape, head.spec.type};
  for (const Port& port : path) {
    with_error_context(port.stage->label,
                       [&] { apply_stage(*port.stage, &port == path.data(), head); });
  }
  if (head.spec.layout.is_dense()) head.spec.layout = make_dense_layout(head.spec.shape);
  head.spec.name = last.name;
  return head;
}

std::vector<Head> find_heads(const StageGraph& graph) {
  bool is_ordered = false;
  const std::vector<const Node*> nodes = find_output_nodes(graph, is_ordered);
  if (std::ssize(nodes) > limits::tensors_per_buffer) {
    throw_error("its ", nodes.size(), " heads are past the limit of ", limits::tensors_per_buffer,
                " tensors a buffer");
  }
  std::vector<Head> heads;
  for (const Node* node : nodes) {
    heads.push_back(trace_head(graph, *node));
    if (heads.back().source != heads[0].source) {
      throw_error("its heads come from both ", heads[0].source->label, " and ",
                  heads.back().source->label);
    }
  }
  if (!is_ordered) {
    std::ranges::sort(heads, {}, [](const Head& head) {
      return std::tie(head.location.output, head.location.offset, head.spec.name);
    });
  }
  return heads;
}

}  // namespace

RawOutput Manifest::configure(ops::detessdequant::Params& params) const {
  return with_error_context(graph_->label, [&] {
    std::vector<Head> heads = find_heads(*graph_);
    RawOutput raw;
    int64_t total = 0;
    for (const Node& output : heads[0].source->outputs) {
      total = checked_sum(total, output.bytes);
      raw.output_bytes.push_back(output.bytes);
    }
    params.inputs.clear();
    for (Head& head : heads) {
      TensorSpec& spec = head.spec;
      // Integers that the pack does not dequantise, such as an argmax, are the values themselves.
      if (!spec.has_real_values()) {
        spec.quantization = {{1}, {0}};
      }
      with_error_context(text::concat("head '", spec.name, "'"),
                         [&] { check_quantization(params.quantization, spec); });
      params.inputs.push_back(std::move(spec));
      raw.heads.push_back(head.location);
    }
    params.quantization = {};
    return raw;
  });
}

}  // namespace tessera::model
