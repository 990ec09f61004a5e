// Greedy non-maximum suppression.
#pragma once

#include "tessera/simd/reduce/scores.h"
#include "tessera/tensor/arena.h"

namespace tessera::detection {

/// The boxes that have been kept, in a hash table by class. Offer boxes to it best first.
class KeptBoxes {
 public:
  static size_t get_bytes(int64_t capacity) noexcept {
    return Arena::get_bytes<simd::BoxGroup>(get_group_count(capacity));
  }

  KeptBoxes(Arena& arena, int64_t capacity, float iou,
            const simd::FloatMicrokernels& microkernels) noexcept
      : unused_groups_(arena.allocate<simd::BoxGroup>(get_group_count(capacity))),
        iou_(iou),
        has_overlap_(microkernels.has_overlap) {}

  /// Whether a kept box of the same class overlaps `corners` by more than the IoU.
  bool suppresses(const std::array<float, 4>& corners, int32_t class_id) const noexcept {
    const simd::BoxGroup* const group = buckets_[class_id & (bucket_count - 1)];
    return group != nullptr && has_overlap_(group, make_fields(corners, class_id), iou_);
  }

  /// Call it at most `capacity` times.
  void add(const std::array<float, 4>& corners, int32_t class_id) noexcept {
    if (iou_ >= 1) return;
    simd::BoxGroup*& group = buckets_[class_id & (bucket_count - 1)];
    if (group == nullptr || group->count == simd::BoxGroup::capacity)
      group = new (unused_groups_++) simd::BoxGroup{.next = group};
    const std::array<float, 6> box = make_fields(corners, class_id);
    for (size_t field = 0; field < box.size(); ++field)
      group->fields[field][group->count] = box[field];
    ++group->count;
  }

 private:
  static constexpr int32_t bucket_count = 128;

  static int64_t get_group_count(int64_t capacity) noexcept {
    return capacity / simd::BoxGroup::capacity + std::min<int64_t>(capacity, bucket_count);
  }

  static std::array<float, 6> make_fields(const std::array<float, 4>& corners,
                                          int32_t class_id) noexcept {
    const auto [x1, y1, x2, y2] = corners;
    return {x1, y1, x2, y2, (x2 - x1) * (y2 - y1), static_cast<float>(class_id)};
  }

  std::array<simd::BoxGroup*, bucket_count> buckets_{};
  simd::BoxGroup* unused_groups_;
  float iou_;
  decltype(simd::FloatMicrokernels::has_overlap) has_overlap_;
};

}  // namespace tessera::detection
