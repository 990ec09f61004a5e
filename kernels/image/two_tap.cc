// Two taps along each axis on 8-bit samples, in 16-bit fixed point. A byte lookup gathers the pairs
// of taps straight from the frame, and one multiply-add blends them.
#include <cstring>

#include "tessera/image/two_tap_tables.h"

namespace tessera::image {
namespace {

class TwoTapKernel final : public TwoStageKernel<int16_t> {
 public:
  TwoTapKernel(const ImageProblem& problem, ColorStage<int16_t> stage,
               const HardwareConfig& hardware)
      : TwoStageKernel(problem, std::move(stage), hardware),
        builder_(hardware),
        select_microkernel_(simd::get_image_microkernels(hardware).taps),
        groups_(group_components(problem)),
        green_merger_(problem, hardware),
        component_count_(std::max(problem.input.format->component_count(), 3)),
        row_pitch_(round_up(problem.size.width, simd::row_alignment)) {
    // A single row of floats has too many stores to drain during the next band.
    const int64_t band_pixels =
        hardware.band_pixels * (type_info(problem.output.type).bits < 32 ? 1 : 2);
    band_rows_ = std::max<int64_t>(band_pixels / row_pitch_, 1);
    table_bytes = Arena::get_bytes<Tables>(1);
    for (const ComponentGroup& group : groups_)
      table_bytes += builder_.get_table_bytes(group, problem.size, 1);
  }

  size_t get_scratch_bytes(const void*) const noexcept override {
    return Arena::get_bytes<int16_t>(component_count_ * band_rows_ * row_pitch_) +
           Arena::get_bytes<std::byte>(2 * builder_.get_window_bytes());
  }

  const void* build_tables(const ResizeProblem& problem, const ImageGeometry& geometry,
                           Arena arena) const noexcept override {
    Tables& tables = arena.construct<Tables>();
    for (size_t i = 0; i < groups_.size(); ++i) {
      const GroupTaps taps = builder_.list_taps(problem, geometry, groups_[i], 0, arena);
      const simd::TwoTapTable columns =
          builder_.build_table(taps, taps.are_averages() ? Form::average : Form::general,
                               builder_.measure_windows(taps), arena);
      tables[i] = {
          columns,
          select_microkernel_(columns, groups_[i].count, taps.row_weight_bits != 0 ? 2 : 1),
          taps.rows, geometry.content_rect.width};
    }
    return &tables;
  }

 private:
  using Form = simd::TwoTapTable::Form;

  struct GroupTables {
    simd::TwoTapTable columns;
    simd::TwoTapMicrokernel kernel;
    const simd::RowPair* rows;
    int64_t width;
  };
  using Tables = std::array<GroupTables, 4>;

  Band<int16_t> resample(const void* table_memory, const FrameView& frame, RowRange rows,
                         std::byte* scratch) const noexcept override {
    const Tables& tables = *static_cast<const Tables*>(table_memory);
    const int64_t component_pitch = band_rows_ * row_pitch_;
    const int64_t count = std::min(band_rows_, rows.end - rows.first);
    Arena arena(scratch);
    int16_t* const result = arena.allocate<int16_t>(component_count_ * component_pitch);
    auto* const short_rows = arena.allocate<std::byte>(2 * builder_.get_window_bytes());
    int16_t* output = result;
    for (size_t i = 0; i < groups_.size(); ++i) {
      const ComponentGroup& group = groups_[i];
      const GroupTables& table = tables[i];
      simd::TwoTapRows args{group.get_source(frame, table.rows + rows.first, row_pitch_), count,
                            output, row_pitch_, component_pitch};
      if (i > 0 && group.rows == groups_[i - 1].rows) args.prefetch_rows = 0;
      if (group.row_bytes >= builder_.get_window_bytes()) {
        table.kernel(table.columns, args);
      } else {
        blend_short_rows(table, args, group.row_bytes, short_rows);
      }
      output += group.count * component_pitch;
    }
    const Band<int16_t> band{result, count, row_pitch_, component_pitch};
    green_merger_.merge_rows(result, band, tables[0].width);
    return band;
  }

  /// Blends copies of short rows, since a window would extend past them and perhaps past the frame.
  void blend_short_rows(const GroupTables& table, const simd::TwoTapRows& args, int64_t row_bytes,
                        std::byte* copies) const noexcept {
    simd::RowPair pair{};
    simd::TwoTapRows single_row = args;
    single_row.plane = copies;
    single_row.stride = builder_.get_window_bytes();
    single_row.taps = &pair;
    single_row.prefetch_rows = 0;
    single_row.count = 1;
    for (const auto& [first, weight] : std::span(args.taps, args.count)) {
      for (int64_t k = 0; k < (weight > 0 ? 2 : 1); ++k) {
        std::memcpy(copies + k * single_row.stride, args.plane + (first + k) * args.stride,
                    row_bytes);
      }
      pair.weight = weight;
      table.kernel(table.columns, single_row);
      single_row.output += args.row_pitch;
    }
  }

  TwoTapTableBuilder builder_;
  decltype(simd::ImageMicrokernels::taps) select_microkernel_;
  std::vector<ComponentGroup> groups_;
  GreenMerger<int16_t> green_merger_;
  int64_t component_count_;
  int64_t row_pitch_;
  int64_t band_rows_;
};

bool supports_two_tap(const ImageProblem& problem, const HardwareConfig&) {
  return problem.has_two_taps && !problem.is_transposed();
}

}  // namespace

constexpr ImageKernelEntry two_tap_to_codes{"two_tap_to_codes", supports_codes<supports_two_tap>,
                                            create_two_stage<TwoTapKernel, make_code_stage>};
constexpr ImageKernelEntry two_tap_to_float{"two_tap_to_float", supports_two_tap,
                                            create_two_stage<TwoTapKernel, make_float_stage<>>};

}  // namespace tessera::image
