#include "tessera/detection/head_reader.h"

#include <cstring>

namespace tessera::detection {

HeadReader::HeadReader(const std::vector<TensorSpec>& tensors, const Heads& heads,
                       const simd::HardwareConfig& hardware)
    : microkernels_(simd::get_float_microkernels(hardware)),
      specs_(tensors),
      matrices_(tensors.size()),
      cell_counts_(tensors.size()) {
  const auto add_field = [&](const Field& field, bool may_be_integer = false) {
    if (!field.exists()) return;
    max_channel_count_ = std::max(max_channel_count_, field.channels.count);
    if (!may_be_integer) check_real_values(tensors[field.tensor]);
    if (matrices_[field.tensor]) return;
    const auto& matrix =
        matrices_[field.tensor].emplace(tensors[field.tensor], field.channel_axis, hardware);
    cell_counts_[field.tensor] = matrix.get_row_count() / heads.image_count;
  };
  for (const Level& level : heads.levels) {
    for (const Field& field :
         {level.box, level.scores, level.objectness, level.keypoints, level.coefficients}) {
      add_field(field);
    }
    add_field(level.class_id, true);
  }
  add_field(heads.valid_count, true);
  if (heads.prototypes) add_field(heads.prototypes->field);
  for (const Level& level : heads.levels)
    box_sources_.push_back(make_box_source(level, heads.image_count));
}

auto HeadReader::make_box_source(const Level& level, int64_t image_count) const -> BoxSource {
  constexpr int64_t max_location_count = 1 << 18;
  const Field& field = level.box;
  const TensorSpec& spec = get_spec(field);
  const transfer::MatrixReader& matrix = get_matrix(field);
  const float scale = spec.quantization.scale(0);
  // A softmax does not depend on the zero point.
  BoxSource source{
      field, level.cell_count,
      field.channels.count == 64 && matrix.has_ordered_bytes() && scale <= simd::max_bin_code_scale,
      static_cast<uint8_t>(spec.type == Type::uint8 ? 0x80 : 0), scale};
  const bool has_floats = field.channels.count == 4 && matrix.has_plain_floats();
  if ((!source.has_bin_codes && !has_floats) || image_count * level.cell_count > max_location_count)
    return source;
  const int64_t side_size = field.channels.count / 4;
  std::vector<BoxLocation> locations;
  for (HeadImage image{}; image.index < image_count; ++image.index) {
    for (int64_t cell = 0; cell < level.cell_count; ++cell) {
      std::array<int64_t, 4> offsets{};
      for (int64_t side = 0; side < 4; ++side) {
        const std::optional<int64_t> offset = matrix.find_offset(
            get_first_row(image, field) + cell, field.slice(side * side_size, side_size).channels);
        if (!offset || (side > 1 && *offset != offsets[0] + side * (offsets[1] - offsets[0])))
          return source;
        offsets[side] = *offset;
      }
      locations.emplace_back(offsets[0], offsets[1] - offsets[0]);
    }
  }
  source.locations = std::move(locations);
  return source;
}

void HeadReader::read_boxes(const HeadImage& image, std::span<const CellIndex> cells,
                            std::array<float, 4>* sides, float* buffer) const noexcept {
  // The first loop prefetches the stored elements, and those after it read them in place.
  std::array<simd::StoredBox, box_batch_size> bins;
  std::array<simd::StoredBox, box_batch_size> floats;
  std::array<std::array<std::byte, 64>, box_batch_size> gathered_codes;
  size_t bin_count = 0;
  size_t float_count = 0;
  for (const auto& [level, index] : cells) {
    const BoxSource& source = box_sources_[level];
    const Field& field = source.field;
    const std::byte* const tensor = image.tensors[field.tensor];
    float* const values = sides->data();
    if (!source.locations.empty()) {
      const auto [offset, side_stride] = source.locations[image.index * source.cell_count + index];
      for (int64_t side = 0; side < 4; ++side)
        __builtin_prefetch(tensor + offset + side * side_stride);
      (source.has_bin_codes ? bins[bin_count++] : floats[float_count++]) = {
          tensor + offset, side_stride, source.sign_mask, source.scale, values};
    } else if (source.has_bin_codes) {
      std::byte* const codes = gathered_codes[bin_count].data();
      get_matrix(field).read_codes(tensor, get_first_row(image, field) + index, field.channels,
                                   codes);
      bins[bin_count++] = {codes, 16, source.sign_mask, source.scale, values};
    } else {
      read_cell(image, field, index, buffer);
      *sides = field.channels.count > 4
                   ? microkernels_.compute_mean_bins(buffer, field.channels.count / 4)
                   : std::array{buffer[0], buffer[1], buffer[2], buffer[3]};
    }
    ++sides;
  }
  microkernels_.compute_mean_code_bins({bins.data(), bin_count});
  for (const simd::StoredBox& box : std::span(floats).first(float_count)) {
    for (int64_t side = 0; side < 4; ++side)
      std::memcpy(box.values + side, box.data + side * box.side_stride, sizeof(float));
  }
}

void validate_input_size(const std::optional<ImageSize>& size) {
  if (size && (std::min(size->width, size->height) < 1 ||
               std::max(size->width, size->height) > limits::pixels_per_side)) {
    throw_error("input-size ", size->width, 'x', size->height, " is outside the limits of 1 to ",
                limits::pixels_per_side);
  }
}

void check_real_values(const TensorSpec& spec) {
  if (spec.has_real_values()) return;
  throw_error(spec.name, spec.name.empty() ? "" : ": ", spec,
              " has no known scale: set scale and zero-point, or tensor-scales and "
              "tensor-zero-points, or model");
}

float get_probability_tolerance(const TensorSpec& spec) {
  constexpr float tolerance = 1e-3F;
  if (!type_info(spec.type).is_integer() || !spec.quantization.has_scale()) return tolerance;
  return std::max(tolerance, std::ranges::max(spec.quantization.scales));
}

}  // namespace tessera::detection
