// The names of a model's classes.
#pragma once

#include <string>
#include <vector>

#include "tessera/tensor/error.h"

namespace tessera::ops {

struct TESSERA_API Labels {
  std::vector<std::string> names = {};
  /// The `label-offset` property: class i is called `names[i - offset]`.
  int64_t offset = 0;

  /// Throws an Error if `offset` is beyond 2^20 in either direction. The other methods rely on it.
  void validate_offset() const;
  /// The classes that the labels imply, or 0 if there are no labels.
  int64_t get_class_count() const noexcept {
    return names.empty() ? 0 : std::ssize(names) + offset;
  }
  /// The label of a class, or else its number as text.
  std::string get_name(int64_t class_id) const;
  /// The classes that `text` names by their label, in any letter case, or by their number. Throws
  /// an Error if there are none.
  std::vector<int32_t> find_classes(std::string_view text) const;
  /// Throws an Error unless the labels are absent or fit `class_count` classes.
  void check_class_count(int64_t class_count) const;

  bool operator==(const Labels&) const = default;
};

}  // namespace tessera::ops
