#include "tessera/model/sima/graph.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "tessera/model/json_file.h"
#include "tessera/tensor/limits.h"

namespace tessera::model {
namespace {

using Json = nlohmann::json;

constexpr JsonFileKind manifest_kind{"a manifest", "a pack's *_mpk.json"};

std::string make_model_label(std::string_view name) { return text::concat("model '", name, "'"); }

std::string get_label(Port port) { return port.stage != nullptr ? port.stage->label : "the model"; }

}  // namespace

StageGraph::StageGraph(std::string_view json)
    : document_(std::make_shared<const Json>(parse_json(json, manifest_kind))) {
  for (const Json& stage : read_list(*document_, "plugins")) {
    stages_.emplace_back(stage, stages_.size());
  }
  inputs_ = read_nodes(*document_, "input_nodes");
  link();
  check_acyclic();
  if (std::ranges::find(stages_, Stage::Kind::mla, &Stage::kind) == stages_.end()) {
    throw_error("it has no stage whose processor is MLA");
  }
}

void StageGraph::link() {
  const auto add_outputs = [&](const Stage* stage, const std::vector<Node>& nodes) {
    for (size_t index = 0; index < nodes.size(); ++index) {
      const Port port{stage, index};
      const auto [link, is_new] = links_.emplace(nodes[index].name, Link{&nodes[index], port});
      if (!is_new) {
        throw_error(get_label(port), ": node '", link->first, "' also comes from ",
                    get_label(link->second.writer));
      }
    }
  };
  add_outputs(nullptr, inputs_);
  for (const Stage& stage : stages_) add_outputs(&stage, stage.outputs);

  for (const Stage& stage : stages_) {
    for (size_t index = 0; index < stage.inputs.size(); ++index) {
      const Node& node = stage.inputs[index];
      const auto found = links_.find(node.name);
      if (found == links_.end())
        throw_error(stage.label, ": nothing writes its node '", node.name, "'");
      Link& link = found->second;
      if (link.node->bytes != node.bytes) {
        throw_error(stage.label, ": node '", node.name, "' has a size of ", node.bytes, ", but ",
                    get_label(link.writer), " gives it ", link.node->bytes);
      }
      if (stage.kind == Stage::Kind::pass_through && stage.outputs[index].bytes != node.bytes) {
        throw_error(stage.label, ": it turns the ", node.bytes, " bytes of node '", node.name,
                    "' into ", stage.outputs[index].bytes);
      }
      link.readers.push_back({&stage, index});
    }
  }
}

void StageGraph::check_acyclic() const {
  enum class Mark : uint8_t { unseen, open, done };
  std::vector<Mark> marks(stages_.size());
  const auto mark = [&](const Stage* stage) -> Mark& { return marks[stage - stages_.data()]; };
  for (const Stage& start : stages_) {
    // Each entry is a stage and the next of its inputs to follow.
    std::vector<Port> path{{&start}};
    while (!path.empty()) {
      const Stage* stage = path.back().stage;
      if (mark(stage) == Mark::done || path.back().index == stage->inputs.size()) {
        mark(stage) = Mark::done;
        path.pop_back();
        continue;
      }
      mark(stage) = Mark::open;
      const Stage* before = writer(stage->inputs[path.back().index++]).stage;
      if (before == nullptr) continue;
      if (mark(before) == Mark::open)
        throw_error(before->label, ": a cycle feeds it its own output");
      path.push_back({before});
    }
  }
}

void check_path_length(size_t stages, const Node& node) {
  if (stages > limits::manifest_depth) {
    throw_error("node '", node.name, "' is past the limit of ", limits::manifest_depth,
                " stages from the MLA");
  }
}

Manifest Manifest::load(const std::filesystem::path& path) {
  return parse(with_error_context(make_model_label(path.string()),
                                  [&] { return read_json_text(path, manifest_kind); }),
               path.string());
}

Manifest Manifest::parse(std::string_view json, std::string_view name) {
  const std::string label = make_model_label(name);
  Manifest manifest;
  manifest.graph_ =
      with_error_context(label, [&] { return std::make_shared<const Graph>(json, label); });
  return manifest;
}

}  // namespace tessera::model
