// YuNet: a class, an objectness, a box and five keypoints for each of three levels.
#include "tessera/detection/formats.h"

namespace tessera::detection {
namespace {

Keypoint decode_yunet_keypoint(const Cell& cell, const Keypoint& values) {
  return {(values[0] + cell.x) * cell.level.stride, (values[1] + cell.y) * cell.level.stride, 1};
}

}  // namespace

std::vector<Heads> match_yunet(const HeadProblem& problem) {
  std::vector<std::vector<Head>> groups = group_by_level(read_tables(problem));
  if (groups.size() != 3) return {};
  Heads heads{.image_count = groups[0][0].image_count,
              .levels = make_pyramid(problem, 3),
              .decode_box = decode_exponential_box,
              .decode_keypoint = decode_yunet_keypoint,
              .keypoint_size = 2,
              .score_rule = ScoreRule::geometric_mean,
              .needs_input_size = !problem.input_size};
  for (size_t index = 0; index < groups.size(); ++index) {
    std::vector<Head>& group = groups[index];
    Level& level = heads.levels[index];
    // The score is symmetric in its two factors, so their order does not matter.
    std::ranges::sort(group, {}, &Head::get_channel_count);
    if (!std::ranges::equal(group, std::array{1, 1, 4, 10}, {}, &Head::get_channel_count) ||
        (problem.input_size && level.cell_count != group[0].cell_count)) {
      return {};
    }
    level.scores = group[0].field;
    level.objectness = group[1].field;
    level.box = group[2].field;
    level.keypoints = group[3].field;
  }
  return {heads};
}

}  // namespace tessera::detection
