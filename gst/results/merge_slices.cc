#include "results/merge_slices.h"

#include <cmath>

#include "tessera/detection/nms.h"
#include "tessera/tensor/view.h"

namespace tessera::gst {

std::vector<ObjectResult> merge_slices(std::vector<ImageResults>& images, double iou) {
  constexpr double edge_margin = 4;
  // Above this many objects, the rest do not suppress each other, so that the time is bounded.
  constexpr int64_t max_suppressor_count = 8192;
  const std::array<double, 4> whole = images.back().source;
  const bool has_whole_image = std::ranges::all_of(images, [&](const ImageResults& image) {
    return image.source[0] > whole[0] - 1 && image.source[1] > whole[1] - 1 &&
           image.source[2] < whole[2] + 1 && image.source[3] < whole[3] + 1;
  });
  std::vector<ObjectResult> candidates;
  for (ImageResults& image : images) {
    for (ObjectResult& object : image.objects) {
      bool is_cut = false;
      for (size_t side = 0; side < 4 && has_whole_image; ++side) {
        is_cut |= std::abs(image.source[side] - whole[side]) >= 1 &&
                  std::abs(object.box[side] - image.source[side]) <= edge_margin;
      }
      if (!is_cut) candidates.push_back(std::move(object));
    }
  }
  std::ranges::stable_sort(candidates, std::greater(), &ObjectResult::score);

  static const simd::FloatMicrokernels microkernels =
      simd::get_float_microkernels(simd::get_hardware_config());
  const int64_t capacity = std::clamp<int64_t>(std::ssize(candidates), 1, max_suppressor_count);
  const Memory workspace({detection::KeptBoxes::get_bytes(capacity)});
  Arena arena(workspace.bytes().data());
  detection::KeptBoxes kept(arena, capacity, static_cast<float>(iou), microkernels);
  std::vector<ObjectResult> objects;
  for (ObjectResult& object : candidates) {
    std::array<float, 4> box{};
    std::ranges::transform(object.box, box.begin(),
                           [](double edge) { return static_cast<float>(edge); });
    if (kept.suppresses(box, object.class_id)) continue;
    if (std::ssize(objects) < capacity) kept.add(box, object.class_id);
    objects.push_back(std::move(object));
  }
  return objects;
}

}  // namespace tessera::gst
