#include "tessera/tensor/compare.h"

namespace tessera {

std::optional<std::vector<int>> match_axes(const Shape& shape, std::string_view names,
                                           std::string_view new_names) {
  std::vector<int> source_axes(new_names.size(), -1);
  for (size_t back = 1; back <= shape.rank(); ++back) {
    const size_t axis = shape.rank() - back;
    const size_t found =
        back <= names.size() ? new_names.find(names[names.size() - back]) : std::string_view::npos;
    if (found != std::string_view::npos) {
      source_axes[found] = static_cast<int>(axis);
    } else if (shape[axis] > 1) {
      return {};
    }
  }
  return source_axes;
}

Shape select_axes(const Shape& shape, std::span<const int> axes) {
  std::vector<int64_t> extents;
  for (const int axis : axes) extents.push_back(axis < 0 ? 1 : shape[axis]);
  return Shape(extents);
}

std::optional<Shape> reorder_shape(const TensorSpec& spec, std::string_view new_names) {
  return match_axes(spec.shape, spec.axis_names(), new_names).transform([&](const auto& axes) {
    return select_axes(spec.shape, axes);
  });
}

bool have_same_extents(const Shape& first, const Shape& second) {
  return first.with_rank(Shape::max_dimensions) == second.with_rank(Shape::max_dimensions);
}

}  // namespace tessera
