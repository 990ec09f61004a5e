#include "tessera/ops/labels.h"

#include <algorithm>

namespace tessera::ops {

void Labels::validate_offset() const {
  constexpr int64_t limit = 1 << 20;
  if (offset < -limit || offset > limit)
    throw_error("label-offset ", offset, " is out of range: ", -limit, " to ", limit);
}

std::string Labels::get_name(int64_t class_id) const {
  const int64_t index = class_id - offset;
  const bool has_name = index >= 0 && index < std::ssize(names) && !names[index].empty();
  return has_name ? names[index] : text::concat(class_id);
}

std::vector<int32_t> Labels::find_classes(std::string_view text) const {
  const std::string name = text::lower(text::trim(text));
  std::vector<int32_t> classes;
  for (int64_t index = std::max<int64_t>(-offset, 0); index < std::ssize(names); ++index) {
    if (text::lower(text::trim(names[index])) == name) classes.push_back(index + offset);
  }
  if (!classes.empty()) return classes;
  const auto is_digit = [](char c) { return c >= '0' && c <= '9'; };
  if (!name.empty() && name.size() < 9 && std::ranges::all_of(name, is_digit))
    return {static_cast<int32_t>(text::parse_integer(name, "classes"))};
  throw_error("classes: '", text, "' is not a class number",
              names.empty() ? ", and there are no labels" : " or one of the labels");
}

void Labels::check_class_count(int64_t class_count) const {
  if (names.empty() || get_class_count() == class_count) return;
  throw_error("the model has ", class_count, " classes, but there are ", names.size(), " labels",
              offset == 0 ? "" : text::concat(" with label-offset=", offset),
              "; if the two differ only by leading background classes, set label-offset=",
              class_count - std::ssize(names));
}

}  // namespace tessera::ops
