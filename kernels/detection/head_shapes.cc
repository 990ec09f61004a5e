#include "tessera/detection/head_shapes.h"

#include <bit>

namespace tessera::detection {
namespace {

constexpr int64_t finest_stride = 8;

template <typename Read>
std::vector<Head> read_all_heads(const HeadProblem& problem, const Read& read_head) {
  std::vector<Head> heads;
  for (size_t tensor = 0; tensor < problem.tensors.size(); ++tensor) {
    const std::optional<Head> head = read_head(tensor);
    if (!head || (tensor > 0 && head->image_count != heads[0].image_count)) return {};
    heads.push_back(*head);
  }
  return heads;
}

}  // namespace

bool Head::is_named(std::initializer_list<std::string_view> fragments) const {
  return std::ranges::any_of(fragments, [&](auto fragment) { return name.contains(fragment); });
}

std::optional<Head> read_table(const HeadProblem& problem, size_t tensor, bool is_transposed) {
  const TensorSpec& spec = problem.tensors[tensor];
  const size_t rank = spec.shape.rank();
  if (rank < 2) return std::nullopt;
  const size_t channel_axis = rank - (is_transposed ? 2 : 1);
  const int64_t channel_count = spec.shape[channel_axis];
  const int64_t cell_count = spec.shape[rank - (is_transposed ? 1 : 2)];
  const int64_t image_count = rank > 2 ? spec.shape[0] : 1;
  if (image_count * cell_count * channel_count != spec.shape.elements()) return std::nullopt;
  return Head{{tensor, channel_axis, {0, channel_count}},
              image_count,
              cell_count,
              0,
              text::lower(spec.name)};
}

std::optional<Head> read_grid(const HeadProblem& problem, size_t tensor, bool is_channels_first) {
  const TensorSpec& spec = problem.tensors[tensor];
  const size_t rank = spec.shape.rank();
  const bool is_named = !spec.layout.axes().empty();
  if (spec.shape.least_rank() > 4 || (!is_named && rank < 4)) return std::nullopt;
  const std::string names =
      is_named ? spec.axis_names()
               : std::string(rank - 4, '?') + (is_channels_first ? "NCHW" : "NHWC");
  const size_t channel_axis = names.find('C');
  const size_t row_axis = names.find('H');
  const size_t column_axis = names.find('W');
  if (channel_axis >= rank || column_axis >= rank || row_axis > column_axis) return std::nullopt;
  const int64_t cell_count = spec.shape[row_axis] * spec.shape[column_axis];
  const int64_t image_count = spec.shape.elements() / cell_count / spec.shape[channel_axis];
  if (image_count > 1 && names.find('N') > row_axis) return std::nullopt;
  return Head{{tensor, channel_axis, {0, spec.shape[channel_axis]}},
              image_count,
              cell_count,
              spec.shape[column_axis],
              text::lower(spec.name)};
}

std::vector<Head> read_tables(const HeadProblem& problem, bool is_transposed) {
  return read_all_heads(problem,
                        [&](size_t tensor) { return read_table(problem, tensor, is_transposed); });
}

std::vector<Head> read_grids(const HeadProblem& problem, bool is_channels_first) {
  return read_all_heads(
      problem, [&](size_t tensor) { return read_grid(problem, tensor, is_channels_first); });
}

std::vector<std::vector<Head>> group_by_level(const std::vector<Head>& heads) {
  std::vector<std::vector<Head>> groups;
  for (const Head& head : heads) {
    auto group = std::ranges::find_if(
        groups, [&](const auto& members) { return members[0].cell_count <= head.cell_count; });
    if (group == groups.end() || group->front().cell_count != head.cell_count)
      group = groups.emplace(group);
    group->push_back(head);
  }
  return groups;
}

std::vector<Level> make_grid_levels(const HeadProblem& problem, const std::vector<Head>& heads) {
  if (heads.empty()) return {};
  const auto [width, height] = problem.input_size.value_or(
      ImageSize{heads[0].grid_width * finest_stride, heads[0].get_grid_height() * finest_stride});
  std::vector<Level> levels;
  for (const Head& head : heads) {
    const int64_t longest = std::max(head.grid_width, head.get_grid_height());
    const auto stride =
        static_cast<int64_t>(std::bit_ceil<uint64_t>(ceil_div(std::max(width, height), longest)));
    if (ceil_div(width, stride) != head.grid_width ||
        ceil_div(height, stride) != head.get_grid_height()) {
      return {};
    }
    levels.push_back({head.cell_count, head.grid_width, static_cast<float>(stride)});
  }
  return levels;
}

std::vector<Level> make_pyramid(const HeadProblem& problem, int level_count) {
  const auto [width, height] = problem.input_size.value_or(ImageSize{});
  std::vector<Level> levels;
  for (int64_t stride = finest_stride; std::ssize(levels) < level_count; stride *= 2) {
    levels.push_back({ceil_div(width, stride) * ceil_div(height, stride), ceil_div(width, stride),
                      static_cast<float>(stride)});
  }
  return levels;
}

bool has_pyramid_cells(const HeadProblem& problem, int level_count, int64_t cell_count) {
  // Each cell of the last level covers 1 + 4 + 16 and so on.
  if (!problem.input_size) return cell_count % (((1 << 2 * level_count) - 1) / 3) == 0;
  for (const Level& level : make_pyramid(problem, level_count)) cell_count -= level.cell_count;
  return cell_count == 0;
}

bool is_likely_cell_count(const HeadProblem& problem, int64_t cell_count) {
  return problem.input_size || cell_count > 256;
}

void share_table(const Level& fields, Heads& heads) {
  for (int64_t first_cell = 0; Level& level : heads.levels) {
    for (const auto field : {&Level::box, &Level::scores, &Level::objectness}) {
      level.*field = fields.*field;
      (level.*field).first_cell = first_cell;
    }
    first_cell += level.cell_count;
  }
}

std::optional<Prototypes> read_prototypes(const HeadProblem& problem, size_t tensor) {
  const std::optional<Head> first = read_grid(problem, tensor, true);
  const std::optional<Head> last = read_grid(problem, tensor, false);
  if (!first || !last) return std::nullopt;
  const auto get_rank = [&](const Head& head) {
    const auto [width, height] = problem.input_size.value_or(ImageSize{1, 1});
    const bool has_aspect_ratio = head.grid_width * height == head.get_grid_height() * width;
    return std::tuple(head.get_channel_count() != 32, !has_aspect_ratio, head.get_channel_count());
  };
  const Head& head = get_rank(*first) <= get_rank(*last) ? *first : *last;
  return Prototypes{head.field, head.grid_width, head.get_grid_height()};
}

void JoinedOutput::add_extras(const HeadProblem& problem, Heads& heads) const {
  const int64_t first = table.get_channel_count() - extra_count;
  const int64_t keypoint_channels = problem.keypoint_count * problem.keypoint_size;
  heads.levels[0].keypoints = table.field.slice(first, keypoint_channels);
  heads.levels[0].coefficients =
      table.field.slice(first + keypoint_channels, extra_count - keypoint_channels);
  heads.decode_keypoint = decode_scaled_keypoint;
  heads.keypoint_size = problem.keypoint_size;
  heads.prototypes = prototypes;
}

std::optional<JoinedOutput> read_joined_output(const HeadProblem& problem, bool is_transposed) {
  const size_t count = problem.tensors.size();
  for (size_t tensor = 0; tensor < count && count <= 2; ++tensor) {
    const std::optional<Head> table = read_table(problem, tensor, is_transposed);
    if (!table) continue;
    JoinedOutput output{*table, {}, problem.keypoint_count * problem.keypoint_size};
    if (count == 1) return output;
    output.prototypes = read_prototypes(problem, 1 - tensor);
    const std::optional<Head> other = read_table(problem, 1 - tensor);
    if (!output.prototypes || (other && other->image_count == table->image_count) ||
        read_grid(problem, 1 - tensor, true)->image_count != table->image_count) {
      continue;
    }
    output.extra_count += output.prototypes->field.channels.count;
    return output;
  }
  return std::nullopt;
}

std::optional<Heads> read_scores_and_boxes(const HeadProblem& problem, bool is_transposed) {
  const std::vector<Head> tables = read_tables(problem, is_transposed);
  if (tables.size() != 2 || tables[0].cell_count != tables[1].cell_count) return std::nullopt;
  const bool has_boxes_first = tables[1].get_channel_count() != 4 ||
                               (tables[0].get_channel_count() == 4 && tables[0].is_named({"box"}));
  const Head& boxes = tables[has_boxes_first ? 0 : 1];
  if (boxes.get_channel_count() != 4) return std::nullopt;
  return Heads{.image_count = boxes.image_count,
               .levels = {{.cell_count = boxes.cell_count,
                           .box = boxes.field,
                           .scores = tables[has_boxes_first ? 1 : 0].field}},
               .unit_rule = UnitRule::normalized_or_pixels};
}

}  // namespace tessera::detection
