#include "tessera/detection/candidate_scan.h"

#include <cfloat>
#include <cstring>
#include <ranges>

#include "tessera/detection/argmax_block.h"
#include "tessera/tensor/limits.h"

namespace tessera::detection {
namespace {

using transfer::MatrixReader;

float dequantize_code(const Quantization& quantization, double code, size_t channel = 0) {
  return static_cast<float>(code - quantization.zero_point(channel)) * quantization.scale(channel);
}

float convert_float16(int code) {
  const uint32_t magnitude = (code & 0x7FFF) << 13;
  const float value = magnitude >= 0x7C00U << 13 ? std::bit_cast<float>(magnitude | 0x7F800000)
                                                 : std::bit_cast<float>(magnitude) * 0x1p112F;
  return code < 0 ? -value : value;
}

}  // namespace

/// The scan of one level of one image.
class CandidateScan::LevelScan {
 public:
  LevelScan(const CandidateScan& scan, size_t level_index, int64_t first_cell,
            const HeadImage& image, bool has_logits, Arena arena, CandidateQueue& queue) noexcept
      : scan_(scan),
        level_(scan.heads_.levels[level_index]),
        filter_(scan.filters_[level_index]),
        first_cell_(first_cell),
        image_(image),
        has_logits_(has_logits),
        queue_(queue),
        is_hit_(arena.allocate<uint64_t>(ceil_div(scan.max_cell_count_, 64))),
        maxima_(arena.allocate<float>(scan.max_cell_count_ + simd::vector_slack)),
        channels_(arena.allocate<int32_t>(scan.max_cell_count_ + simd::vector_slack)),
        values_(arena.allocate<float>(scan.reader_.get_buffer_size())),
        scratch_(arena.allocate<float>(MatrixReader::scratch_size)) {}

  void run(int64_t cell_count) noexcept {
    if (scan_.heads_.score_rule == ScoreRule::softmax && has_logits_) {
      for (int64_t cell = 0; cell < cell_count; ++cell) add_softmax_cell(cell);
      return;
    }
    const std::span words(is_hit_, ceil_div(cell_count, 64));
    std::ranges::fill(words, 0);
    // Past this many hits, a vector argmax of every cell is faster than a step for each hit.
    if (scan_.heads_.score_rule != ScoreRule::every_class)
      hit_budget_ = cell_count + cell_count * filter_.field.channels.count / 32;
    find_hits(cell_count);
    if (hit_budget_ < 0) return add_all_cells(cell_count);
    for (size_t word = 0; word < words.size(); ++word) {
      for (uint64_t bits = words[word]; bits != 0; bits &= bits - 1)
        add_cell(static_cast<int64_t>(word) * 64 + std::countr_zero(bits));
    }
  }

 private:
  /// Calls visit(block, first_row), where `first_row` is that of cell 0.
  template <typename Visit>
  void for_each_block(int64_t cell_count, bool accepts_codes, const Visit& visit) const noexcept {
    const Field& field = filter_.field;
    const int64_t first_row = scan_.reader_.get_first_row(image_, field);
    scan_.reader_.get_matrix(field).for_each_block(
        image_.tensors[field.tensor], {first_row, cell_count}, field.channels, accepts_codes,
        scratch_, [&](const MatrixReader::Block& block) { visit(block, first_row); });
  }

  void find_hits(int64_t cell_count) noexcept {
    const RegionList& list = filter_.region_lists[image_.index];
    if (!list.regions.empty() && cell_count == level_.cell_count) {
      const MatrixReader& matrix = scan_.reader_.get_matrix(filter_.field);
      return scan_regions(
          {image_.tensors[filter_.field.tensor], static_cast<size_t>(matrix.get_tensor_bytes())},
          list.regions, list.blocks.data(), list.origins.data(), list.element_bytes);
    }
    for_each_block(cell_count, true, [&](const MatrixReader::Block& block, int64_t first_row) {
      auto [region, origin] = make_region(block, first_row, level_.scores.channels.first);
      region.offset = 0;
      const RegionBlocks blocks{0, Divisor(int64_t{1} << 31)};
      scan_regions({block.lines.data, block.lines.limit}, {&region, 1}, &blocks, &origin,
                   block.element_bytes);
    });
  }

  void scan_regions(std::span<const std::byte> memory, std::span<const simd::ScanRegion> regions,
                    const RegionBlocks* blocks, const BlockOrigin* origins,
                    int64_t element_bytes) noexcept {
    const std::optional<float> minimum =
        element_bytes < 4 ? filter_.min_codes[has_logits_] : filter_.min_values[has_logits_];
    if (!minimum) return;
    memory_ = memory.data();
    regions_ = regions.data();
    blocks_ = blocks;
    origins_ = origins;
    if (element_bytes == 4) {
      return scan_.float_code_microkernels_.find_at_least(memory, regions, *minimum,
                                                          {add_hits<4>, this});
    }
    const TensorSpec& spec = scan_.reader_.get_spec(filter_.field);
    code_bias_ = spec.type == Type::int8 ? 128 : 0;
    zero_point_ = spec.quantization.zero_point(0) + code_bias_;
    scale_ = spec.quantization.scale(0);
    filter_.code_microkernels.find_at_least(memory, regions, *minimum,
                                            {element_bytes == 1 ? add_hits<1> : add_hits<2>, this});
  }

  template <int ElementBytes>
  static void add_hits(void* context, size_t region, int64_t line, int64_t first_position,
                       uint64_t bits) noexcept {
    LevelScan& self = *static_cast<LevelScan*>(context);
    const std::byte* const elements =
        self.memory_ + self.regions_[region].offset + line * self.regions_[region].stride;
    const auto [first_block, block_length] = self.blocks_[region];
    const BlockOrigin* const origins = self.origins_ + first_block;
    const bool has_every_class = self.scan_.heads_.score_rule == ScoreRule::every_class;
    int64_t budget = self.hit_budget_;
    for (; bits != 0 && --budget >= 0; bits &= bits - 1) {
      // A tensor has at most 2^31 bytes.
      auto position = static_cast<uint32_t>(first_position + std::countr_zero(bits));
      float value = 0;
      if constexpr (ElementBytes == 1) {
        const int code = static_cast<int>(elements[position]) ^ self.code_bias_;
        value = static_cast<float>(code - self.zero_point_) * self.scale_;
      } else if constexpr (ElementBytes == 2) {
        int16_t code = 0;
        std::memcpy(&code, elements + position * sizeof(code), sizeof(code));
        value = convert_float16(code);
        if (std::isnan(value)) continue;
      } else {
        std::memcpy(&value, elements + position * sizeof(value), sizeof(value));
      }
      const uint32_t block = block_length.divide(position);
      position -= block * block_length.value;
      const BlockOrigin& origin = origins[block];
      const uint32_t joined_line = origin.period.divide(position);
      const int64_t outer = line + joined_line;
      const int64_t inner = position - joined_line * origin.period.value;
      const int64_t cell = origin.first_cell + (origin.is_planar ? inner : outer);
      const auto channel =
          static_cast<int32_t>(origin.first_channel + (origin.is_planar ? outer : inner));
      if (has_every_class) [[unlikely]] {
        self.add_candidate(self.convert_score(value), channel, cell);
      } else {
        self.add_hit(cell, channel, value);
      }
    }
    self.hit_budget_ = budget;
  }

  void add_hit(int64_t cell, int32_t channel, float value) noexcept {
    const uint64_t bit = uint64_t{1} << (cell & 63);
    if ((is_hit_[cell >> 6] & bit) == 0 || value > maxima_[cell]) {
      maxima_[cell] = value;
      channels_[cell] = channel;
    }
    is_hit_[cell >> 6] |= bit;
  }

  void add_all_cells(int64_t cell_count) noexcept {
    std::fill_n(maxima_, cell_count + simd::vector_slack, -INFINITY);
    std::fill_n(channels_, cell_count + simd::vector_slack, 0);
    for_each_block(cell_count, false, [&](const MatrixReader::Block& block, int64_t first_row) {
      const int64_t cell = block.rows.first - first_row;
      update_argmax(scan_.float_code_microkernels_, block,
                    static_cast<int>(block.columns.first - level_.scores.channels.first),
                    {reinterpret_cast<std::byte*>(maxima_ + cell),
                     reinterpret_cast<std::byte*>(channels_ + cell)});
    });
    for (int64_t cell = 0; cell < cell_count; ++cell) {
      if (maxima_[cell] >= filter_.min_values[has_logits_]) add_cell(cell);
    }
  }

  /// 0 for a value that is no score.
  float convert_score(float value) const noexcept {
    if (has_logits_) return std::isfinite(value) ? compute_sigmoid(value) : 0;
    return value <= filter_.max_probability ? std::clamp(value, 0.0F, 1.0F) : 0;
  }

  void add_cell(int64_t cell) noexcept {
    float score = convert_score(maxima_[cell]);
    int64_t class_id = channels_[cell];
    if (level_.objectness.exists()) {
      const int64_t count = level_.scores.channels.count;
      scan_.reader_.read_cell(image_, level_.scores, cell, values_);
      const float best = scan_.microkernels_.sanitize_values(values_, count).maximum;
      class_id = std::find(values_, values_ + count, best) - values_;
      score *= convert_score(best);
      if (scan_.heads_.score_rule == ScoreRule::geometric_mean) score = std::sqrt(score);
    } else if (level_.class_id.exists()) {
      const float value = std::round(scan_.reader_.read_value(image_, level_.class_id, cell));
      if (!(value >= 0 && value < static_cast<float>(queue_.get_class_limit()))) return;
      class_id = static_cast<int64_t>(value);
    }
    add_candidate(score, class_id, cell);
  }

  void add_softmax_cell(int64_t cell) noexcept {
    const int64_t count = level_.scores.channels.count;
    scan_.reader_.read_cell(image_, level_.scores, cell, values_);
    const simd::ValueRange range = scan_.microkernels_.sanitize_values(values_, count);
    if (range.has_invalid || !std::isfinite(range.maximum)) return;
    const float* const best = std::max_element(values_ + scan_.heads_.leading_background_count,
                                               values_ + scan_.heads_.get_class_count());
    const float weight = std::exp(*best - range.maximum);
    // The sum is at least 1.
    if (weight <= scan_.options_.threshold) return;
    const float sum = scan_.microkernels_.sum_exponentials(values_, count, range.maximum);
    add_candidate(std::min(weight / sum, 1.0F), best - values_, cell);
  }

  void add_candidate(float score, int64_t class_id, int64_t cell) noexcept {
    const std::vector<int32_t>& classes = scan_.options_.classes;
    if (score > scan_.options_.threshold &&
        (classes.empty() || std::ranges::binary_search(classes, class_id))) {
      queue_.add({score, static_cast<int32_t>(class_id), first_cell_ + cell});
    }
  }

  const CandidateScan& scan_;
  const Level& level_;
  const Filter& filter_;
  int64_t first_cell_;
  const HeadImage& image_;
  bool has_logits_;
  CandidateQueue& queue_;
  /// One bit for each cell, which says that its best value and channel so far are set.
  uint64_t* is_hit_;
  float* maxima_;
  int32_t* channels_;
  float* values_;
  float* scratch_;
  int64_t hit_budget_ = INT64_MAX;

  // Of the current call of scan_regions().
  const std::byte* memory_ = nullptr;
  const simd::ScanRegion* regions_ = nullptr;
  const RegionBlocks* blocks_ = nullptr;
  const BlockOrigin* origins_ = nullptr;
  int code_bias_ = 0;
  int32_t zero_point_ = 0;
  float scale_ = 1;
};

CandidateScan::CandidateScan(const Heads& heads, const HeadReader& reader, Options options,
                             const simd::HardwareConfig& hardware)
    : heads_(heads),
      reader_(reader),
      options_(std::move(options)),
      float_code_microkernels_(simd::get_code_microkernels(Type::float32, hardware)),
      microkernels_(simd::get_float_microkernels(hardware)) {
  if (options_.score_kind == ScoreKind::automatic) options_.score_kind = heads.score_kind;
  for (const Level& level : heads.levels) {
    if (level.scores.channels.count > 1 << 24)
      throw_error(level.scores.channels.count, " classes are past the limit of ", 1 << 24);
    check_quantization(reader.get_spec(level.scores));
    if (level.objectness.exists()) check_quantization(reader.get_spec(level.objectness));
    filters_.push_back(make_filter(level, hardware));
    max_cell_count_ = std::max(max_cell_count_, level.cell_count);
    max_candidate_count_ +=
        level.cell_count *
        (heads.score_rule == ScoreRule::every_class ? level.scores.channels.count : 1);
  }
}

auto CandidateScan::make_region(const MatrixReader::Block& block, int64_t first_row,
                                int64_t first_column) noexcept
    -> std::pair<simd::ScanRegion, BlockOrigin> {
  const simd::Lines& lines = block.lines;
  simd::ScanRegion region{block.offset, lines.count, lines.length, lines.stride};
  BlockOrigin origin{static_cast<int32_t>(block.rows.first - first_row),
                     static_cast<int32_t>(block.columns.first - first_column),
                     Divisor(lines.length), block.is_planar};
  const int64_t element_bytes = block.element_bytes;
  const int64_t period = lines.stride / element_bytes;
  const bool has_gaps = period > lines.length;
  if (lines.count == 1 || lines.stride % element_bytes != 0 || period < lines.length ||
      (has_gaps && 16 % lines.stride != 0)) {
    return {region, origin};
  }
  region.line_count = 1;
  region.length += (lines.count - 1) * period;
  origin.period = Divisor(period);
  if (has_gaps) {
    region.period_mask = static_cast<int>(period - 1);
    region.valid_count = static_cast<int>(lines.length);
  }
  return {region, origin};
}

void CandidateScan::RegionList::add_block(const simd::ScanRegion& region,
                                          const BlockOrigin& origin) {
  const auto is_contiguous = [](const simd::ScanRegion& candidate) {
    return candidate.line_count == 1 && candidate.period_mask == 0;
  };
  if (!regions.empty() && is_contiguous(regions.back()) && is_contiguous(region) &&
      region.length == blocks.back().block_length.value &&
      region.offset == regions.back().offset + regions.back().length * element_bytes) {
    regions.back().length += region.length;
  } else {
    regions.push_back(region);
    blocks.push_back({static_cast<uint32_t>(origins.size()), Divisor(region.length)});
  }
  origins.push_back(origin);
}

auto CandidateScan::make_filter(const Level& level, const simd::HardwareConfig& hardware) const
    -> Filter {
  const int64_t first_class = heads_.leading_background_count;
  const Field field =
      level.objectness.exists()
          ? level.objectness
          : level.scores.slice(first_class, level.scores.channels.count - first_class -
                                                heads_.trailing_background_count);
  const TensorSpec& spec = reader_.get_spec(field);
  const double threshold = options_.threshold;
  // These bounds are slightly low. Each candidate's score is compared again.
  const double minimum =
      heads_.score_rule == ScoreRule::geometric_mean ? threshold * threshold * 0.999 : threshold;
  const double logit =
      minimum > 0 ? std::log(minimum * 0.999999 / (1 - minimum * 0.999999)) - 1e-4 : -FLT_MAX;
  Filter filter{field,
                {std::nextafter(static_cast<float>(minimum), 2.0F), static_cast<float>(logit)},
                {},
                simd::get_code_microkernels(spec.type, hardware),
                1 + std::max(get_probability_tolerance(spec),
                             get_probability_tolerance(reader_.get_spec(level.scores)))};
  for (HeadImage image{}; image.index < heads_.image_count; ++image.index) {
    RegionList& list = filter.region_lists.emplace_back();
    const int64_t first_row = reader_.get_first_row(image, field);
    for (const MatrixReader::Block& block :
         reader_.get_matrix(field).list_blocks({first_row, level.cell_count}, field.channels)) {
      const auto [region, origin] = make_region(block, first_row, level.scores.channels.first);
      list.element_bytes = block.element_bytes;
      list.add_block(region, origin);
    }
  }
  const bool is_float16 = spec.type == Type::float16;
  if (!is_float16 && !reader_.get_matrix(field).has_ordered_bytes()) return filter;
  // The keys of float16 go from the lowest finite value to the largest.
  const int lowest = is_float16 ? -0x7C00 : static_cast<int>(type_info(spec.type).lowest);
  const auto codes = std::views::iota(lowest, is_float16 ? 0x7C00 : lowest + 256);
  for (const size_t kind : {0, 1}) {
    const auto code = std::ranges::lower_bound(codes, filter.min_values[kind], {}, [&](int key) {
      return is_float16 ? convert_float16(key ^ simd::get_float16_key_mask(key))
                        : dequantize_code(spec.quantization, key);
    });
    if (code != codes.end()) filter.min_codes[kind] = *code;
  }
  return filter;
}

void CandidateScan::check_quantization(const TensorSpec& scores) const {
  const TypeInfo& type = type_info(scores.type);
  const Quantization& quantization = scores.quantization;
  if (!type.is_integer() || quantization.per_channel()) return;
  const auto throw_unreachable = [&](const auto&... reason) {
    throw_error("no score can pass threshold=", options_.threshold, ": ", scores.name,
                scores.name.empty() ? "" : " ", scores, " has scale ", quantization.scale(0),
                " and zero point ", quantization.zero_point(0), reason...);
  };
  if (options_.score_kind != ScoreKind::logits && quantization.scale(0) > 1) {
    throw_unreachable(
        ", so it holds no probability between 0 and 1. Export the model with its "
        "scores quantised apart from its boxes, or set scores=logits");
  }
  if (heads_.score_rule == ScoreRule::softmax && options_.score_kind != ScoreKind::probabilities)
    return;
  const float largest = dequantize_code(quantization, type.largest);
  const bool may_be_logits =
      options_.score_kind == ScoreKind::logits ||
      (options_.score_kind == ScoreKind::automatic &&
       (dequantize_code(quantization, type.lowest) < -get_probability_tolerance(scores) ||
        largest > 1));
  float best = !may_be_logits ? largest
               : options_.score_kind == ScoreKind::logits
                   ? compute_sigmoid(largest)
                   : std::max(largest, compute_sigmoid(largest));
  if (heads_.score_rule == ScoreRule::geometric_mean) best = std::sqrt(std::max(best, 0.0F));
  if (best <= options_.threshold) throw_unreachable(", so its highest score is ", best);
}

size_t CandidateScan::get_workspace_bytes() const noexcept {
  return Arena::get_bytes<uint64_t>(ceil_div(max_cell_count_, 64)) +
         2 * Arena::get_bytes<float>(max_cell_count_ + simd::vector_slack) +
         Arena::get_bytes<float>(reader_.get_buffer_size()) +
         Arena::get_bytes<float>(MatrixReader::scratch_size);
}

bool CandidateScan::has_logits(const HeadImage& image) const {
  if (options_.score_kind != ScoreKind::automatic) return options_.score_kind == ScoreKind::logits;
  const Level& level = heads_.levels[0];
  const Field& field = level.objectness.exists() ? level.objectness : level.scores;
  const float maximum = filters_[0].max_probability;
  const int64_t sample_count = std::min<int64_t>(level.cell_count * field.channels.count, 12);
  int64_t finite_count = 0;
  int64_t outside_count = 0;
  int64_t coordinate_count = 0;
  constexpr float max_logit = 50;
  for (int64_t sample = 0; sample < sample_count; ++sample) {
    const float value = reader_.read_value(image, field.slice(sample % field.channels.count, 1),
                                           sample * level.cell_count / sample_count);
    if (!std::isfinite(value)) continue;
    ++finite_count;
    outside_count += value > maximum || value < 1 - maximum;
    coordinate_count += value > max_logit && value <= limits::pixels_per_side;
  }
  if (coordinate_count >= 4) {
    throw_error(coordinate_count, " of ", sample_count, " sampled scores are above ", max_logit,
                ", as coordinates are; for a pose model set keypoints, or else set scores=logits");
  }
  return outside_count > 0 && 4 * outside_count >= finite_count;
}

void CandidateScan::find_candidates(const HeadImage& image, bool has_logits, Arena arena,
                                    CandidateQueue& queue) const noexcept {
  int64_t first_cell = 0;
  for (size_t index = 0; index < filters_.size(); ++index) {
    int64_t cell_count = heads_.levels[index].cell_count;
    if (heads_.valid_count.exists()) {
      const double count = std::round(reader_.read_value(image, heads_.valid_count, 0));
      cell_count = count > 0 ? static_cast<int64_t>(std::min<double>(count, cell_count)) : 0;
    }
    if (cell_count > 0)
      LevelScan(*this, index, first_cell, image, has_logits, arena, queue).run(cell_count);
    first_cell += cell_count;
  }
}

}  // namespace tessera::detection
