// NanoDet-m, with scores and boxes for each level, and NanoDet-Plus, with one table.
#include "tessera/detection/formats.h"

namespace tessera::detection {

std::vector<Heads> match_nanodet(const HeadProblem& problem) {
  constexpr int64_t box_channels = 32;
  const std::vector<std::vector<Head>> groups = group_by_level(read_tables(problem));
  if (groups.empty()) return {};
  const Head& first = groups[0][0];
  Heads heads{.image_count = first.image_count, .needs_input_size = !problem.input_size};
  if (problem.tensors.size() == 1) {
    const int64_t class_count = first.get_channel_count() - box_channels;
    heads.is_typical = has_pyramid_cells(problem, 4, first.cell_count);
    if (class_count < 1 || (problem.input_size && !heads.is_typical)) return {};
    heads.is_typical &= is_likely_cell_count(problem, first.cell_count);
    heads.levels = make_pyramid(problem, 4);
    heads.decode_box = decode_distance_box<0>;
    share_table({.box = first.field.slice(class_count, box_channels),
                 .scores = first.field.slice(0, class_count)},
                heads);
    return {heads};
  }
  if (groups.size() < 2) return {};
  heads.levels = make_pyramid(problem, static_cast<int>(groups.size()));
  heads.decode_box = decode_distance_box<1>;
  for (size_t index = 0; index < groups.size(); ++index) {
    // Exports misname these heads, so only their shapes and order count.
    const std::vector<Head>& group = groups[index];
    Level& level = heads.levels[index];
    if (group.size() != 2 || (problem.input_size && level.cell_count != group[0].cell_count))
      return {};
    const bool has_boxes_first = group[1].get_channel_count() != box_channels &&
                                 group[0].get_channel_count() == box_channels;
    level.box = group[has_boxes_first ? 0 : 1].field;
    level.scores = group[has_boxes_first ? 1 : 0].field;
    if (level.box.channels.count % 4 != 0 || level.box.channels.count == 4 ||
        level.scores.channels.count != heads.get_class_count()) {
      return {};
    }
  }
  return {heads};
}

}  // namespace tessera::detection
