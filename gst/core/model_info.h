// What a stream of tensors knows of the model that made it. It travels in a sticky event.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "core/owned.h"

namespace tessera::gst {

struct ModelInfo {
  /// The model's own key-value metadata.
  std::map<std::string, std::string, std::less<>> metadata = {};
  /// As a decoder has resolved them: class i is called `labels[i - label_offset]`.
  std::vector<std::string> labels = {};
  int label_offset = 0;

  /// Nothing for another event.
  static std::optional<ModelInfo> parse_event(GstEvent* event);
  Owned<GstEvent> make_event() const;

  bool operator==(const ModelInfo&) const = default;
};

}  // namespace tessera::gst
