#include "tessera/detection/masks.h"

#include <cstring>

namespace tessera::detection {

using transfer::MatrixReader;

size_t MaskDecoder::get_workspace_bytes() const noexcept {
  return Arena::get_bytes<float>(prototypes_.field.channels.count * get_plane_stride()) +
         Arena::get_bytes<float>(MatrixReader::scratch_size) +
         Arena::get_bytes<uint16_t>(get_plane_stride());
}

Rect MaskDecoder::find_covered_pixels(const Corners& corners) const noexcept {
  const auto find_edge = [](double position, int64_t input_extent, int64_t extent) {
    return static_cast<int64_t>(
        std::clamp<double>(std::ceil(position * extent / input_extent - 0.5), 0, extent));
  };
  const int64_t x = find_edge(corners[0], input_size_.width, prototypes_.width);
  const int64_t y = find_edge(corners[1], input_size_.height, prototypes_.height);
  return {x, y, find_edge(corners[2], input_size_.width, prototypes_.width) - x,
          find_edge(corners[3], input_size_.height, prototypes_.height) - y};
}

void MaskDecoder::read_planes(const HeadImage& image, int64_t y, IndexRange columns, float* scratch,
                              float* planes) const noexcept {
  const Field& field = prototypes_.field;
  const int64_t first_row = reader_.get_first_row(image, field) + y * prototypes_.width;
  const int64_t stride = get_plane_stride();
  reader_.get_matrix(field).for_each_block(
      image.tensors[field.tensor], {first_row + columns.first, columns.count}, field.channels,
      false, scratch, [&](const MatrixReader::Block& block) {
        float* const destination =
            planes + block.columns.first * stride + block.rows.first - first_row;
        const simd::Lines& lines = block.lines;
        // Its last vector may overwrite later pixels, whose blocks follow.
        if (!block.is_planar) return microkernels_.transpose_to_planes(lines, destination, stride);
        for (int64_t line = 0; line < lines.count; ++line) {
          std::memcpy(destination + line * stride, lines.data + line * lines.stride,
                      lines.length * sizeof(float));
        }
      });
}

void MaskDecoder::write_instances(const HeadImage& image, std::span<const Rect> boxes,
                                  const float* coefficients, Arena arena,
                                  std::byte* instances) const noexcept {
  const int64_t plane_count = prototypes_.field.channels.count;
  const int64_t stride = get_plane_stride();
  auto* const planes = arena.allocate<float>(plane_count * stride);
  auto* const scratch = arena.allocate<float>(MatrixReader::scratch_size);
  auto* const row = arena.allocate<uint16_t>(stride);
  if (!boxes.empty()) std::fill_n(planes, plane_count * stride, 0.0F);
  for (int64_t y = 0; y < prototypes_.height; ++y) {
    const auto covers_row = [&](const Rect& box) {
      return y >= box.y && y < box.y + box.height && box.width > 0;
    };
    int64_t first = prototypes_.width;
    int64_t end = 0;
    for (const Rect& box : boxes) {
      if (!covers_row(box)) continue;
      first = std::min(first, box.x);
      end = std::max(end, box.x + box.width);
    }
    std::fill_n(row, stride, 0);
    if (first < end) read_planes(image, y, {first, end - first}, scratch, planes);
    for (size_t index = 0; first < end && index < boxes.size(); ++index) {
      const Rect& box = boxes[index];
      if (!covers_row(box)) continue;
      microkernels_.fill_mask(planes + box.x, stride, coefficients + index * plane_count,
                              plane_count, box.width, index + 1, row + box.x);
    }
    std::memcpy(instances + y * prototypes_.width * sizeof(*row), row,
                prototypes_.width * sizeof(*row));
  }
}

}  // namespace tessera::detection
