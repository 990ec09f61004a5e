#include "tessera/detection/box_decoder.h"

#include <cstring>

#include "tessera/detection/nms.h"

namespace tessera::detection {
namespace {

bool is_valid_box(const Corners& box) {
  return box[0] < box[2] && box[1] < box[3] && std::isfinite((box[2] - box[0]) * (box[3] - box[1]));
}

Corners clip_box(const Corners& box, const Rect& rect) {
  return {std::max<float>(box[0], rect.x), std::max<float>(box[1], rect.y),
          std::min<float>(box[2], rect.x + rect.width),
          std::min<float>(box[3], rect.y + rect.height)};
}

Corners map_box(const Corners& box, const ImageMapping& mapping) {
  const auto [x1, y1] = mapping.map_point(box[0], box[1]);
  const auto [x2, y2] = mapping.map_point(box[2], box[3]);
  // The sum rounds to 2^-20 of a pixel, so that the source's edge is a whole number.
  const auto round = [](double value) { return static_cast<float>(value + 0x1.8p32 - 0x1.8p32); };
  return {round(std::min(x1, x2)), round(std::min(y1, y2)), round(std::max(x1, x2)),
          round(std::max(y1, y2))};
}

}  // namespace

BoxDecoder::BoxDecoder(const std::vector<TensorSpec>& tensors, Heads heads, Options options,
                       const simd::HardwareConfig& hardware)
    : heads_(std::move(heads)),
      options_(std::move(options)),
      reader_(tensors, heads_, hardware),
      scan_(heads_, reader_, options_.scan, hardware),
      microkernels_(simd::get_float_microkernels(hardware)) {
  for (const Level& level : heads_.levels) {
    first_cells_.push_back(cell_count_);
    cell_count_ += level.cell_count;
  }
  if (const std::optional<Prototypes>& prototypes = heads_.prototypes) {
    // Ultralytics' prototypes have a quarter of the input's size.
    if (!options_.input_size) options_.input_size = {4 * prototypes->width, 4 * prototypes->height};
    masks_.emplace(*prototypes, reader_, *options_.input_size, hardware);
  }
}

size_t BoxDecoder::get_workspace_bytes() const noexcept {
  const int64_t mask_count = masks_ ? options_.max_box_count : 0;
  return CandidateQueue::get_bytes(scan_.get_max_candidate_count()) +
         KeptBoxes::get_bytes(get_nms_capacity()) +
         Arena::get_bytes<float>(reader_.get_buffer_size()) + Arena::get_bytes<Rect>(mask_count) +
         Arena::get_bytes<float>(mask_count * get_coefficient_count() + simd::vector_slack) +
         std::max(scan_.get_workspace_bytes(), masks_ ? masks_->get_workspace_bytes() : 0);
}

CellIndex BoxDecoder::find_level(int64_t cell) const noexcept {
  // Candidates are in the order of their scores, so a branch on the level would be unpredictable.
  size_t level_index = 0;
  for (size_t next = 1; next < first_cells_.size(); ++next)
    level_index += cell >= first_cells_[next];
  return {level_index, cell - first_cells_[level_index]};
}

bool BoxDecoder::has_pixel_boxes(const HeadImage& image, const CandidateQueue& queue,
                                 float* values) const noexcept {
  if (heads_.unit_rule == UnitRule::none) return false;
  if (options_.box_units != BoxUnits::automatic) return options_.box_units == BoxUnits::pixels;
  // No normalised value is above 2, and no distance is twice the side of the finest grid.
  const Level& finest = heads_.levels[0];
  const bool may_be_distances = heads_.unit_rule == UnitRule::distances_or_pixels;
  const float limit =
      may_be_distances ? 2.0F * std::max(finest.grid_width, finest.cell_count / finest.grid_width)
                       : 2;
  const auto get_vote = [&](int64_t cell) {
    const auto [level, index] = find_level(cell);
    reader_.read_cell(image, heads_.levels[level].box, index, values);
    const float magnitude = std::max({values[0], values[1], values[2], values[3]});
    return !std::isfinite(values[0] + values[1] + values[2] + values[3]) ? 0
           : magnitude > limit                                           ? 1
                                                                         : -1;
  };
  // In pixels, the box of the last cell is near the image's far corner.
  if (may_be_distances && get_vote(finest.cell_count - 1) > 0) return true;
  const int64_t sample_count = std::min<int64_t>(queue.get_size(), 5);
  int votes = 0;
  for (int64_t sample = 0; sample < sample_count; ++sample)
    votes += get_vote(queue.get_unsorted(sample * queue.get_size() / sample_count).cell);
  return may_be_distances ? votes > 0 : votes >= 0;
}

void BoxDecoder::write_keypoints(const Cell& cell, const float* values, const ImageMapping* mapping,
                                 std::byte* keypoints) const noexcept {
  const bool has_visibility = heads_.keypoint_size == 3;
  for (int64_t index = 0; index < heads_.get_keypoint_count(); ++index) {
    const float* const raw = values + index * heads_.keypoint_size;
    Keypoint point = heads_.decode_keypoint(cell, {raw[0], raw[1], has_visibility ? raw[2] : 1});
    if (!has_visibility) point[2] = 1;
    if (mapping != nullptr) {
      const auto [x, y] = mapping->map_point(point[0], point[1]);
      point = {static_cast<float>(x), static_cast<float>(y), point[2]};
    }
    if (!std::isfinite(point[0] + point[1] + point[2])) point = {};
    std::memcpy(keypoints + index * sizeof(point), point.data(), sizeof(point));
  }
}

int32_t BoxDecoder::decode_image(const HeadImage& image, const ImageMapping* mapping,
                                 const Output& output, std::byte* workspace) const {
  Arena arena(workspace);
  CandidateQueue queue(arena, scan_.get_max_candidate_count(), cell_count_);
  KeptBoxes kept(arena, get_nms_capacity(), options_.iou, microkernels_);
  auto* const values = arena.allocate<float>(reader_.get_buffer_size());
  const int64_t mask_capacity = masks_ ? options_.max_box_count : 0;
  auto* const mask_boxes = arena.allocate<Rect>(mask_capacity);
  auto* const coefficients =
      arena.allocate<float>(mask_capacity * get_coefficient_count() + simd::vector_slack);

  const bool has_logits = scan_.has_logits(image);
  scan_.find_candidates(image, has_logits, arena, queue);
  const bool is_in_pixels = queue.get_size() == 0 || has_pixel_boxes(image, queue, values);
  ImageSize unit{1, 1};
  if (heads_.unit_rule == UnitRule::normalized_or_pixels && !is_in_pixels) {
    if (!options_.input_size) {
      throw_error(
          "the boxes are normalised to 0..1, and no geometry meta gives the size of the "
          "model's input; set input-size");
    }
    unit = *options_.input_size;
  }

  const auto make_cell = [&](const CellIndex& cell) {
    const Level& level = heads_.levels[cell.level];
    const int64_t index = cell.index;
    const uint32_t y = level.grid_width > 0
                           ? static_cast<uint32_t>(index) / static_cast<uint32_t>(level.grid_width)
                           : 0;
    return Cell{level,
                static_cast<float>(index - y * level.grid_width),
                static_cast<float>(y),
                static_cast<float>(unit.width),
                static_cast<float>(unit.height),
                has_logits,
                is_in_pixels};
  };
  Batch batch;
  const auto decode_batch = [&](size_t size) {
    for (size_t i = 0; i < size; ++i) {
      batch.candidates[i] = queue.pop();
      batch.cells[i] = find_level(batch.candidates[i].cell);
    }
    reader_.read_boxes(image, {batch.cells.data(), size}, batch.boxes.data(), values);
    for (size_t i = 0; i < size; ++i) {
      Corners& box = batch.boxes[i];
      // A sigmoid would give an infinite value a finite result.
      box = std::isfinite(box[0] + box[1] + box[2] + box[3])
                ? heads_.decode_box(make_cell(batch.cells[i]), box)
                : Corners{};
    }
  };

  queue.distribute();
  int32_t count = 0;
  int64_t border_box_count = 0;
  const int64_t candidate_count = std::min(queue.get_size(), cell_count_);
  for (int64_t rank = 0; rank < candidate_count && count < options_.max_box_count; ++rank) {
    const size_t slot = rank % box_batch_size;
    if (slot == 0) decode_batch(std::min(box_batch_size, candidate_count - rank));
    const Candidate& candidate = batch.candidates[slot];
    const Corners& box = batch.boxes[slot];
    const int32_t nms_class = options_.is_class_agnostic ? 0 : candidate.class_id;
    if (!is_valid_box(box) || kept.suppresses(box, nms_class)) continue;
    const Corners clipped = mapping != nullptr ? clip_box(box, mapping->content) : box;
    const Corners result = mapping != nullptr ? map_box(clipped, *mapping) : clipped;
    const bool is_result = is_valid_box(clipped) && is_valid_box(result);
    if (is_result || border_box_count++ < get_max_border_box_count()) kept.add(box, nms_class);
    if (!is_result) continue;

    const std::array row{result[0], result[1],       result[2],
                         result[3], candidate.score, static_cast<float>(candidate.class_id)};
    // A vector load of values that were just stored one by one would stall.
    for (size_t field = 0; field < row.size(); ++field)
      std::memcpy(output.boxes + count * sizeof(row) + field * sizeof(float), &row[field],
                  sizeof(float));
    const Level& level = heads_.levels[batch.cells[slot].level];
    const int64_t index = batch.cells[slot].index;
    if (level.keypoints.exists()) {
      reader_.read_cell(image, level.keypoints, index, values);
      write_keypoints(make_cell(batch.cells[slot]), values, mapping,
                      output.keypoints + count * heads_.get_keypoint_count() * sizeof(Keypoint));
    }
    if (masks_) {
      mask_boxes[count] = masks_->find_covered_pixels(clipped);
      reader_.read_cell(image, level.coefficients, index,
                        coefficients + count * get_coefficient_count());
    }
    ++count;
  }
  if (masks_) {
    masks_->write_instances(image, {mask_boxes, static_cast<size_t>(count)}, coefficients, arena,
                            output.instances);
  }
  return count;
}

}  // namespace tessera::detection
