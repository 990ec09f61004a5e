#include "tessera/ops/tensorview.h"

#include <cmath>
#include <cstring>

#include "tessera/ops/resolve.h"
#include "tessera/tensor/limits.h"
#include "tessera/tensor/palette.h"
#include "tessera/transfer/tensor_reader.h"

namespace tessera::ops::tensorview {
namespace {

using Color = std::array<uint8_t, 3>;

constexpr int64_t gap = 2;
constexpr uint8_t gap_level = 96;
constexpr Color nan_color{255, 0, 255};

/// What each axis of a tensor of full rank means in the drawing.
struct AxisMapping {
  /// H for rows, W for columns, C for three colours, and ? for an axis of cells.
  std::string roles;
  bool is_plot = false;
};

/// histogram's output has the layout NCB, which NNStreamer and .npy files drop.
bool is_histogram(const TensorSpec& spec) {
  if (!spec.layout.is_unspecified()) return spec.layout.axes() == "NCB";
  return spec.type == Type::int32 && !spec.quantization.has_scale() && spec.shape.rank() == 3 &&
         spec.shape[1] <= 4 && spec.shape[2] > 4;
}

AxisMapping map_axes(const TensorSpec& input) {
  const TensorSpec spec = input.with_rank(Shape::max_dimensions);
  AxisMapping mapping{spec.axis_names()};
  std::string& names = mapping.roles;
  const auto get_extent = [&](char name) {
    const size_t axis = names.find(name);
    return axis < Shape::max_dimensions ? spec.shape[axis] : 0;
  };
  const auto rename = [&](std::string_view last) {
    names = std::string(names.size() - last.size(), '?').append(last);
  };

  const bool has_pixels = input.picture || get_extent('C') == 3;
  if (is_histogram(input) || (spec.shape.least_rank() <= 1 && !input.picture)) {
    mapping.is_plot = true;
    rename("CW");
  } else if (get_extent('H') == 3 && input.layout.is_unspecified()) {
    input.check_axis_guess();
  } else if (get_extent('H') == 0 || get_extent('W') == 0 ||
             (get_extent('H') == 1 && names.ends_with("WC") && !has_pixels)) {
    // These are not images, but matrices such as a detector's 84x8400.
    rename("HW");
  }
  const bool has_colors = get_extent('C') == 3;
  for (char& name : names) {
    if (name != 'H' && name != 'W' && !(name == 'C' && has_colors)) name = '?';
  }
  return mapping;
}

/// For each of red, green and blue: level = value * gain + offset.
struct Levels {
  std::array<float, 3> gain;
  std::array<float, 3> offset;

  static Levels from_range(double black, double white) {
    const float gain = 255 / (white > black ? white - black : 1);
    const float offset = -black * gain;
    return {{gain, gain, gain}, {offset, offset, offset}};
  }
};

Levels get_picture_levels(const Picture& picture, int64_t color_count) {
  const auto get_value = [&](const std::vector<double>& list, const char* name,
                             double default_value, int64_t k) {
    if (list.size() > 1 && std::ssize(list) != color_count) {
      throw_error(name, " has ", list.size(), " values for a picture of ", color_count,
                  " channels");
    }
    const double value = list.empty() ? default_value : list[k % list.size()];
    if (!std::isfinite(value)) throw_error(name, " ", value, " must be finite");
    return value;
  };
  Levels levels{};
  for (int color = 0; color < 3; ++color) {
    const int channel = picture.channel_order == ChannelOrder::bgr ? 2 - color : color;
    levels.gain[color] = 255 * get_value(picture.std, "std", 1, channel);
    levels.offset[color] = 255 * get_value(picture.mean, "mean", 0, channel);
    if (levels.gain[color] == 0) throw_error("std must not be 0");
  }
  return levels;
}

struct Impl : PlanImpl {
  /// Calls visit(cell_index, row_index) after reading that row of a cell into `values`.
  template <typename Visit>
  void for_each_row(const std::byte* tensor, float* values, const Visit& visit) const {
    const size_t row_axis = mapping.roles.find('H');
    for (int64_t cell = 0; Index index : IndexEnumerator(cell_shape)) {
      for (int64_t row = 0; row < row_count; ++row) {
        if (row > 0) index[row_axis] = row;
        reader->read_slice(tensor, index, values);
        visit(cell, row);
      }
      ++cell;
    }
  }

  AxisMapping mapping;
  std::optional<transfer::TensorReader> reader;
  /// The tensor's shape, with 1 for each axis within a cell.
  Shape cell_shape;
  int64_t row_count = 1;
  int64_t column_count = 1;
  int64_t color_count = 1;
  /// Unset where they follow each tensor's values.
  std::optional<Levels> levels;
  bool is_bgr = false;
  /// For the output of argmax, and boxdec's instances.
  bool is_class_map = false;
  bool keeps_unit_range = false;
  int64_t grid_columns = 1;
  int64_t cell_width = 0;
  int64_t cell_height = 0;
};

/// One row of a cell's values, and the cell's pixels.
struct Cell {
  const Impl& impl;
  const float* values;
  std::byte* pixels;
  int64_t row_bytes;

  float get_value(int64_t column, int color) const {
    return impl.color_count == 1 ? values[column]
                                 : values[3 * column + (impl.is_bgr ? 2 - color : color)];
  }

  void set_pixel(int64_t row, int64_t column, const Color& color) const {
    std::memcpy(pixels + row * row_bytes + column * color.size(), color.data(), color.size());
  }
};

void draw_image_row(const Cell& cell, int64_t row, const Levels& levels) {
  for (int64_t column = 0; column < cell.impl.cell_width; ++column) {
    Color color{};
    bool is_number = true;
    for (int k = 0; k < 3; ++k) {
      const float level = cell.get_value(column, k) * levels.gain[k] + levels.offset[k];
      is_number &= !std::isnan(level);
      color[k] = level > 0 ? std::min(level + 0.5F, 255.0F) : 0;
    }
    cell.set_pixel(row, column, is_number ? color : nan_color);
  }
}

void draw_class_row(const Cell& cell, int64_t row) {
  for (int64_t column = 0; column < cell.impl.cell_width; ++column) {
    const auto class_id = static_cast<int64_t>(cell.get_value(column, 0));
    cell.set_pixel(row, column, class_id == 0 ? Color{} : get_palette_color(class_id));
  }
}

/// Bars from zero, on a linear scale, over lines at the quarters. Overlapping colours add up.
void draw_plot(const Cell& cell, double minimum, double maximum) {
  const int64_t width = cell.impl.cell_width;
  const int64_t height = cell.impl.cell_height;
  const int64_t bar_count = cell.impl.column_count;
  const double per_unit = (height - 1) / (maximum > minimum ? maximum - minimum : 1);
  for (int64_t x = 0; x < width; ++x) {
    // Where bars share a column it shows the longest, so that no peak is lost.
    std::array<std::array<double, 2>, 3> spans{};
    const int64_t first = x * bar_count / width;
    for (int64_t bar = first; bar < std::max(first + 1, (x + 1) * bar_count / width); ++bar) {
      for (int k = 0; k < 3; ++k) {
        const double value = cell.get_value(bar, k);
        spans[k] = {std::min(spans[k][0], value), std::max(spans[k][1], value)};
      }
    }
    for (int64_t y = 0; y < height; ++y) {
      const bool is_line = (x > 0 && x % (width / 4) == 0) || (y > 0 && y % (height / 4) == 0);
      Color color{};
      for (int k = 0; k < 3; ++k) {
        const auto [low, high] = spans[k];
        const bool is_bar = low < high && y >= std::floor((low - minimum) * per_unit) &&
                            y <= (high - minimum) * per_unit;
        color[k] = is_bar ? 225 : is_line ? 60 : 24;
      }
      cell.set_pixel(height - 1 - y, x, color);
    }
  }
}

/// Of the finite values; 0 and 0 if there are none.
std::array<float, 2> find_value_range(const Impl& impl, const std::byte* tensor, float* values) {
  float minimum = INFINITY;
  float maximum = -INFINITY;
  impl.for_each_row(tensor, values, [&](int64_t, int64_t) {
    for (const float value : std::span(values, impl.column_count * impl.color_count)) {
      if (!std::isfinite(value)) continue;
      minimum = std::min(minimum, value);
      maximum = std::max(maximum, value);
    }
  });
  return minimum <= maximum ? std::array{minimum, maximum} : std::array{0.0F, 0.0F};
}

}  // namespace

Plan::Plan(Params settings) : BasicPlan(std::move(settings)) {
  add_input(params().input);
  TensorSpec spec = input();
  if (!spec.has_real_values()) spec.quantization.scales = {1};
  spec.quantization =
      override_quantization(spec.quantization, params().quantization, spec).quantization;
  spec.requirements();
  const size_t channel_axis = spec.axis_names().find('C');
  const int64_t channel_count = channel_axis == std::string::npos ? 1 : spec.shape[channel_axis];
  spec = spec.with_rank(Shape::max_dimensions);

  auto impl = std::make_shared<Impl>();
  impl->mapping = map_axes(input());
  const std::string& roles = impl->mapping.roles;
  transfer::TensorReader::AxisSet fixed_axes;
  Index weights{};
  Index cell_extents{};
  for (size_t axis = 0; axis < roles.size(); ++axis) {
    const char role = roles[axis];
    fixed_axes[axis] = role == '?' || role == 'H';
    weights[axis] = role == 'W' && roles.contains('C') ? 3 : 1;
    cell_extents[axis] = role == '?' ? spec.shape[axis] : 1;
    if (role != '?')
      (role == 'H'   ? impl->row_count
       : role == 'W' ? impl->column_count
                     : impl->color_count) = spec.shape[axis];
  }
  impl->cell_shape = Shape(cell_extents);
  impl->reader.emplace(spec, fixed_axes, weights, impl->hardware);

  impl->keeps_unit_range = channel_count == 1 || channel_count == 3;
  const std::optional<Picture>& picture = input().picture;
  if (picture) {
    impl->levels = get_picture_levels(*picture, impl->color_count);
    impl->is_bgr = picture->channel_order == ChannelOrder::bgr;
  }
  const bool has_scale = input().quantization.has_scale() || params().quantization.has_scale();
  if (input().type == Type::uint8 && !has_scale && !(picture && picture->is_normalized()))
    impl->levels = Levels::from_range(0, 255);

  impl->is_class_map = (input().name == "classes" || input().name == "instances") && !has_scale &&
                       (input().type == Type::uint8 || input().type == Type::uint16) &&
                       !impl->mapping.is_plot && impl->color_count == 1;

  const int64_t cell_count = impl->cell_shape.elements();
  impl->cell_width = !impl->mapping.is_plot ? impl->column_count : cell_count <= 16 ? 512 : 128;
  impl->cell_height = !impl->mapping.is_plot ? impl->row_count : impl->cell_width / 2;
  const double square_columns =
      std::sqrt(1.0 * cell_count * (impl->cell_height + gap) / (impl->cell_width + gap));
  impl->grid_columns = std::min<int64_t>(std::ceil(square_columns), cell_count);
  const int64_t width = impl->grid_columns * (impl->cell_width + gap) - gap;
  const int64_t height = ceil_div(cell_count, impl->grid_columns) * (impl->cell_height + gap) - gap;
  if (std::max(width, height) > limits::pixels_per_side) {
    throw_error("a picture of ", input(), " would be ", width, "x", height, ", past the limit of ",
                limits::pixels_per_side, " pixels a side");
  }
  add_output({{height, width, 3}, Type::uint8, Layout::parse("HWC")});
  impl->element_count = spec.shape.elements();
  impl->workspace_bytes = TensorSpec{{impl->column_count, impl->color_count}}.requirements().bytes;
  set_impl(std::move(impl), 1);
}

void run(const Plan& plan, ConstTensorView input, TensorView output,
         std::span<std::byte> workspace) {
  check_views(plan, input, output);
  auto* const values = reinterpret_cast<float*>(check_workspace(plan, workspace, {}));
  const auto& impl = PlanImpl::get<Impl>(plan);
  const auto [minimum, maximum] = impl.levels && !impl.mapping.is_plot
                                      ? std::array{0.0F, 0.0F}
                                      : find_value_range(impl, input.data(), values);
  const bool is_unit = impl.keeps_unit_range && minimum >= 0 && maximum <= 1;
  const Levels levels = impl.levels.value_or(is_unit ? Levels::from_range(0, 1)
                                                     : Levels::from_range(minimum, maximum));
  const int64_t row_bytes = plan.output().shape[1] * 3;
  if (impl.cell_shape.elements() > 1)
    std::memset(output.data(), gap_level, plan.output_requirements().bytes);
  impl.for_each_row(input.data(), values, [&](int64_t index, int64_t row) {
    const int64_t top = index / impl.grid_columns * (impl.cell_height + gap);
    const int64_t left = index % impl.grid_columns * (impl.cell_width + gap);
    const Cell cell{impl, values, output.data() + top * row_bytes + left * 3, row_bytes};
    if (impl.mapping.is_plot) {
      draw_plot(cell, std::min(minimum, 0.0F), std::max(maximum, 0.0F));
    } else if (impl.is_class_map) {
      draw_class_row(cell, row);
    } else {
      draw_image_row(cell, row, levels);
    }
  });
}

}  // namespace tessera::ops::tensorview
