// A manifest's stages, linked by the names of their nodes. Internal to the library.
#pragma once

#include <map>

#include "tessera/model/model.h"
#include "tessera/model/sima/stage.h"

namespace tessera::model {

/// One of a stage's inputs or outputs. A model input has no stage.
struct Port {
  const Stage* stage = nullptr;
  size_t index = 0;
};

/// It has an MLA stage and no cycle, and each node has one writer and one size.
class StageGraph {
 public:
  explicit StageGraph(std::string_view json);
  StageGraph(const StageGraph&) = delete;
  StageGraph& operator=(const StageGraph&) = delete;

  std::span<const Node> inputs() const noexcept { return inputs_; }
  std::span<const Stage> stages() const noexcept { return stages_; }
  Port writer(const Node& node) const { return links_.at(node.name).writer; }
  std::span<const Port> readers(const Node& node) const { return links_.at(node.name).readers; }

 private:
  struct Link {
    const Node* node;
    Port writer;
    std::vector<Port> readers = {};
  };

  void link();
  void check_acyclic() const;

  std::shared_ptr<const nlohmann::json> document_;
  std::vector<Node> inputs_;
  std::vector<Stage> stages_;
  std::map<std::string_view, Link> links_;
};

struct Manifest::Graph : StageGraph {
  Graph(std::string_view json, std::string model_label)
      : StageGraph(json), label(std::move(model_label)) {}

  /// Such as "model 'yolo_mpk.json'".
  std::string label;
};

/// Throws an Error if a path of `stages` stages to or from `node` is past the limit.
void check_path_length(size_t stages, const Node& node);

}  // namespace tessera::model
