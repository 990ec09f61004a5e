// Two taps along each axis from 8-bit YUV, with no scratch rows between resampling and colour. The
// results have the bits of two_tap.cc's.
#include "tessera/simd/image/fused_yuv.h"

#include "tessera/image/two_tap_tables.h"

namespace tessera::image {
namespace {

using simd::ChromaLookup;
using simd::CodeBand;
using simd::FusedOutput;

/// The bytes from the first window of `step` to that of the next, if both have the same lookups.
/// The table has two vectors of 16 bytes for each step, as on NEON.
std::optional<int64_t> find_advance(const simd::TwoTapTable& table, int64_t step) {
  const int32_t* const offsets = table.offsets + 2 * step;
  const auto repeats = [&](const uint8_t* lanes) {
    return std::equal(lanes, lanes + 32, lanes + 32);
  };
  const int64_t whole_row_weights =
      table.form == simd::TwoTapTable::Form::product ? 4 * 16 * table.vectors : 0;
  if (offsets[2] - offsets[0] != offsets[3] - offsets[1] || !repeats(table.indices + 32 * step) ||
      !repeats(table.weights + whole_row_weights + 32 * step))
    return {};
  return offsets[2] - offsets[0];
}

/// At an integer ratio, all steps but those at the edges have the lookups of the middle one.
void count_repeats(simd::FusedYuvRows& args, Arena& arena) {
  const int64_t step_count = args.luma_table.vectors / 2;
  auto* const counts = arena.allocate<int32_t>(step_count);
  std::fill_n(counts, step_count, 1);
  args.repeat_counts = counts;
  if (step_count < 4) return;
  args.luma_advance = find_advance(args.luma_table, step_count / 2 - 1).value_or(0);
  args.chroma_advance = find_advance(args.chroma_table, step_count / 2 - 1).value_or(0);
  for (int64_t step = step_count - 2; step >= 0; --step) {
    if (find_advance(args.luma_table, step) == args.luma_advance &&
        find_advance(args.chroma_table, step) == args.chroma_advance)
      counts[step] += counts[step + 1];
  }
}

class FusedYuvKernel : public ImageKernel {
 public:
  FusedYuvKernel(const ImageProblem& problem, ColorStage<int16_t> stage, FusedOutput output,
                 const HardwareConfig& hardware)
      : channels_(std::move(stage.channels)),
        microkernels_(simd::get_fused_yuv_microkernels(hardware)),
        step_(hardware.vector_bytes),
        builder_(hardware),
        groups_(group_components(problem)),
        output_(output),
        is_chroma_swapped_(problem.color.get_fixed_coefficients(false)[0].rows[1] == 2) {
    row_format = {.has_codes = stage.writes_codes,
                  .is_interleaved = stage.is_interleaved,
                  .min_pixel_count = step_,
                  .writes_tiles = stage.is_interleaved};
    cost = hardware.resampled_element_cost * problem.output.shape.elements();
    // Paired chroma has its columns once in their own order, and twice in pairs.
    const ImageSize size = problem.get_unrotated_size();
    table_bytes = Arena::get_bytes<Tables>(1) +
                  Arena::get_bytes<int32_t>(ceil_div(size.width, step_)) +
                  4 * builder_.get_table_bytes(
                          std::ranges::max(groups_, {}, &ComponentGroup::row_bytes), size, 5);
  }

  size_t get_scratch_bytes(const void*) const noexcept override { return 0; }

  const void* build_tables(const ResizeProblem& problem, const ImageGeometry& geometry,
                           Arena arena) const noexcept final {
    using enum simd::TwoTapTable::Form;
    Tables& tables = arena.construct<Tables>();
    const GroupTaps luma = list_taps(problem, geometry, groups_[0], arena);
    GroupTaps chroma = list_taps(problem, geometry, groups_[1], arena);
    const WindowShape min_luma = builder_.measure_windows(luma);
    WindowShape min_chroma = builder_.measure_windows(chroma);
    ChromaLookup lookup = groups_.size() == 3 ? ChromaLookup::planar : ChromaLookup::shared;
    // Pairing doubles the loads of a single window.
    if (lookup == ChromaLookup::shared && simd::can_pair_chroma(builder_.get_max_registers()) &&
        std::max(min_luma.windows, min_chroma.windows) > 1) {
      lookup = ChromaLookup::paired;
      builder_.pair_components(chroma, is_chroma_swapped_, arena);
      min_chroma = builder_.measure_windows(chroma);
    } else if (is_chroma_swapped_) {
      chroma.index_offset = groups_[1].component_step;
    }
    const auto get_chroma_windows = [&](WindowShape luma_windows) {
      return simd::get_chroma_windows(luma_windows, lookup);
    };
    const WindowShape windows = *std::ranges::find_if(
        simd::list_luma_windows(builder_.get_max_registers()), [&](WindowShape shape) {
          return covers(shape, min_luma) && covers(get_chroma_windows(shape), min_chroma);
        });
    const bool is_integer_ratio =
        windows.windows > 0 && luma.are_averages() && chroma.have_byte_products();
    const auto build_table = [&](const GroupTaps& taps, simd::TwoTapTable::Form form,
                                 WindowShape shape, WindowShape minimum) {
      shape.windows = std::max(shape.windows, minimum.windows);
      return builder_.build_table(taps, is_integer_ratio ? form : general, shape, arena);
    };
    tables.args.luma_table = build_table(luma, average, windows, min_luma);
    tables.args.chroma_table =
        build_table(chroma, product, get_chroma_windows(windows), min_chroma);
    tables.args.step_source_bytes =
        geometry.source.width * groups_[0].first.step * step_ / geometry.scaled_rect.width;
    if (is_integer_ratio && step_ == 16) count_repeats(tables.args, arena);
    const auto count_rows = [](const GroupTaps& taps) { return taps.row_weight_bits == 0 ? 1 : 2; };
    tables.microkernel = microkernels_.select_rows(
        {windows, is_integer_ratio ? count_rows(luma) : 0, count_rows(chroma), lookup, output_,
         row_format.is_interleaved && !problem.is_transposed()});
    tables.luma_rows = luma.rows;
    tables.chroma_rows = chroma.rows;
    tables.width = geometry.content_rect.width;
    return &tables;
  }

  void write_rows(const void* table_memory, const FrameView& frame, RowRange rows,
                  RowWriter& writer, std::byte*) const noexcept override {
    const Tables& tables = *static_cast<const Tables*>(table_memory);
    while (rows.first < rows.end) {
      const RowWriter::Segments output = writer.acquire_segments(rows);
      simd::FusedYuvRows args = make_args(tables, frame, rows.first, output.row_count);
      args.segments = output.segments;
      args.plane_stride = output.plane_stride;
      tables.microkernel(channels_.data(), args);
      writer.commit_rows(rows.first, output.row_count);
      rows.first += output.row_count;
    }
  }

 protected:
  struct Tables {
    /// The fields that do not depend on the frame or the output.
    simd::FusedYuvRows args;
    simd::FusedYuvMicrokernel microkernel;
    const simd::RowPair* luma_rows;
    const simd::RowPair* chroma_rows;
    /// The content's, along the frame's rows.
    int64_t width;
  };

  /// Without the output. Rows count along the frame's vertical axis.
  simd::FusedYuvRows make_args(const Tables& tables, const FrameView& frame, int64_t first_row,
                               int64_t row_count) const noexcept {
    simd::FusedYuvRows args = tables.args;
    args.sources = {groups_[0].get_source(frame, tables.luma_rows + first_row, tables.width),
                    groups_[1].get_source(frame, tables.chroma_rows + first_row, tables.width),
                    groups_.back().get_source(frame, tables.chroma_rows + first_row, tables.width)};
    if (is_chroma_swapped_) {
      std::swap(args.sources[1], args.sources[2]);
      args.sources[1].component_step *= -1;
    }
    args.count = row_count;
    return args;
  }

  Coefficients<int16_t> channels_;
  simd::FusedYuvMicrokernels microkernels_;
  /// In pixels.
  int64_t step_;

 private:
  static bool covers(WindowShape shape, WindowShape minimum) noexcept {
    return shape.windows == 0 ||
           (shape.registers >= minimum.registers && shape.windows >= minimum.windows);
  }

  /// In the order of the microkernels' vectors.
  GroupTaps list_taps(const ResizeProblem& problem, const ImageGeometry& geometry,
                      const ComponentGroup& group, Arena& arena) const noexcept {
    const GroupTaps taps = builder_.list_taps(problem, geometry, group, step_, arena);
    if (row_format.has_codes && step_ == 32) {
      for (auto x = taps.columns.begin(); x != taps.columns.end(); x += 32)
        std::swap_ranges(x + 8, x + 16, x + 16);
    }
    return taps;
  }

  TwoTapTableBuilder builder_;
  std::vector<ComponentGroup> groups_;
  FusedOutput output_;
  /// Whether the first channel's chroma is stored after the last channel's.
  bool is_chroma_swapped_;
};

/// Resamples along the frame's rows, which are contiguous, and transposes only the 8-bit codes.
class TransposedFusedYuvKernel final : public FusedYuvKernel {
 public:
  TransposedFusedYuvKernel(const ImageProblem& problem, ColorStage<int16_t> stage,
                           FusedOutput output, const HardwareConfig& hardware)
      : FusedYuvKernel(problem, std::move(stage), output, hardware) {
    row_format.writes_tiles = false;
    row_format.min_row_count = 2 * transposed_band_rows;
  }

  size_t get_scratch_bytes(const void*) const noexcept override {
    // A narrow band's tile reads past its last row.
    return 3 * CodeBand::max_row_count * CodeBand::pitch + simd::cache_line;
  }

  void write_rows(const void* table_memory, const FrameView& frame, RowRange rows,
                  RowWriter& writer, std::byte* scratch) const noexcept override {
    const Tables& tables = *static_cast<const Tables*>(table_memory);
    const int64_t height = writer.get_width();
    while (rows.first < rows.end) {
      const RowWriter::Rows output =
          writer.acquire_rows({rows.first, std::min(rows.end, rows.first + CodeBand::max_width)});
      // Whole steps contain these columns. A last step that overlaps needs the one before it.
      const int64_t width = std::max(tables.width, step_);
      const int64_t first_step = std::min(rows.first, width - step_) / step_;
      const int64_t end = std::min(round_up(rows.first + output.count, step_), width);
      const simd::OutputSegment segment{scratch, 3 * CodeBand::pitch, end - first_step * step_};
      for (int64_t y = 0, row_count = 0; y < height; y += row_count) {
        // The last band must fill a tile, so it takes rows from the one before it.
        const int64_t remaining = height - y;
        row_count = remaining <= CodeBand::max_row_count
                        ? remaining
                        : std::min(CodeBand::max_row_count, remaining - CodeBand::min_row_count);
        simd::FusedYuvRows args = make_args(tables, frame, y, row_count);
        args.first_step = first_step;
        args.segments = {&segment, 1};
        args.plane_stride = CodeBand::pitch;
        args.transposed_output = output.data + 3 * y;
        args.transposed_stride = output.row_stride;
        tables.microkernel(channels_.data(), args);
        microkernels_.transpose_band({scratch + rows.first - first_step * step_, row_count,
                                      output.count, output.data + 3 * y, output.row_stride});
      }
      writer.commit_rows(rows.first, output.count);
      rows.first += output.count;
    }
  }
};

bool has_fused_yuv(const HardwareConfig& hardware) {
  return simd::get_fused_yuv_microkernels(hardware).select_rows != nullptr;
}
bool has_rdm(const HardwareConfig& hardware) { return hardware.has_rdm; }

bool supports_fused_source(const ImageProblem& problem, const HardwareConfig& hardware) {
  if (!problem.has_two_taps || problem.input.format->model != PixelFormat::Model::yuv) return false;
  const std::vector<ComponentGroup> groups = group_components(problem);
  // Two stages are faster for a whole frame that needs many windows.
  const TwoTapTableBuilder builder(hardware);
  const int max_bytes_per_pixel = builder.get_max_registers() > 1 ? 9 : 8;
  const ImageGeometry& geometry = problem.geometry;
  if (problem.batch_size == 0 && geometry.source.width * groups[0].first.step >
                                     max_bytes_per_pixel * geometry.scaled_rect.width)
    return false;
  // A window must not extend past a row.
  return groups.size() > 1 && groups[0].count == 1 &&
         std::min(groups[0].row_bytes, groups[1].row_bytes) >= builder.get_window_bytes();
}

bool supports_fused_codes(const ImageProblem& problem, const HardwareConfig& hardware) {
  return (problem.is_interleaved || !problem.is_transposed()) &&
         problem.code_coefficients.size() == 3 &&
         simd::are_lossless_codes(problem.code_coefficients.data()) &&
         supports_fused_source(problem, hardware);
}

bool supports_fused_floats(const ImageProblem& problem, const HardwareConfig& hardware) {
  return !problem.is_transposed() && supports_fused_source(problem, hardware) &&
         simd::have_shared_luma(problem.color.get_fixed_coefficients(false).data());
}

template <FusedOutput Output>
std::unique_ptr<ImageKernel> create_fused_codes(const ImageProblem& problem,
                                                const HardwareConfig& hardware) {
  const ColorStage<int16_t> stage = make_code_stage(problem, hardware);
  if (problem.is_transposed())
    return std::make_unique<TransposedFusedYuvKernel>(problem, stage, Output, hardware);
  return std::make_unique<FusedYuvKernel>(problem, stage, Output, hardware);
}

std::unique_ptr<ImageKernel> create_fused_floats(const ImageProblem& problem,
                                                 const HardwareConfig& hardware) {
  return std::make_unique<FusedYuvKernel>(problem, make_float_stage(problem, hardware),
                                          FusedOutput::floats, hardware);
}

}  // namespace

constexpr ImageKernelEntry fused_yuv_to_codes_rdm{"fused_yuv_to_codes_rdm", supports_fused_codes,
                                                  create_fused_codes<FusedOutput::codes_rdm>,
                                                  has_rdm};
constexpr ImageKernelEntry fused_yuv_to_codes{"fused_yuv_to_codes", supports_fused_codes,
                                              create_fused_codes<FusedOutput::codes>,
                                              has_fused_yuv};
constexpr ImageKernelEntry fused_yuv_to_float{"fused_yuv_to_float", supports_fused_floats,
                                              create_fused_floats, has_fused_yuv};

}  // namespace tessera::image
