// What a bin derives from its `model`.
#pragma once

#include "elements/model_bin.h"
#include "tessera/model/labels.h"

namespace tessera::gst {

/// Each is unset if the model has no such file.
struct ModelFiles {
  std::optional<std::string> network = {};
  std::optional<std::string> manifest = {};
  std::optional<std::string> config = {};
  std::optional<std::string> labels = {};
};

/// `model` is an ONNX file, a SiMa manifest, or a Hugging Face or timm directory.
ModelFiles find_model_files(const std::string& model);

/// What ortinfer says of a model that it has loaded. A dynamic axis has the extent 0.
struct LoadedModel {
  explicit LoadedModel(GstElement* ortinfer);

  /// Throws an Error that names the right bin, if the model cannot do `task`.
  void check_task(ModelTask task) const;
  /// Ultralytics' `task`, or empty.
  std::string get_stated_task() const;
  /// From the metadata, if the input's shape leaves it open.
  std::optional<ImageSize> find_dynamic_size() const;

  std::vector<int64_t> input;
  std::vector<std::vector<int64_t>> outputs;
  std::string description;
  model::Metadata metadata;
};

}  // namespace tessera::gst
