// YOLOX: YOLOv5's rows, one for each cell, with boxes that are not decoded.
#include "tessera/detection/formats.h"

namespace tessera::detection {

std::vector<Heads> match_yolox(const HeadProblem& problem) {
  const std::vector<Head> tables = read_tables(problem);
  if (tables.size() != 1 || tables[0].get_channel_count() < 6) return {};
  const Field& row = tables[0].field;
  for (const int level_count : {3, 4}) {
    if (!has_pyramid_cells(problem, level_count, tables[0].cell_count)) continue;
    Heads heads{
        .image_count = tables[0].image_count,
        .levels = make_pyramid(problem, level_count),
        .decode_box = decode_exponential_box,
        .is_typical = level_count == 3 && is_likely_cell_count(problem, tables[0].cell_count),
        .needs_input_size = !problem.input_size};
    share_table({.box = row.slice(0, 4),
                 .scores = row.slice(5, row.channels.count - 5),
                 .objectness = row.slice(4, 1)},
                heads);
    return {heads};
  }
  return {};
}

}  // namespace tessera::detection
