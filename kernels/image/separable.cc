// Any filter, in 16-bit fixed point or in float32. It filters a strip of rows
// vertically, and transposes the strip so that the horizontal filter is plain vector arithmetic
// too.
#include <utility>

#include "tessera/image/separable_taps.h"
#include "tessera/image/two_stage_kernel.h"

namespace tessera::image {
namespace {

int64_t get_max_row_samples(const FrameSpec& frame) {
  int64_t bytes = 0;
  for (int plane = 0; plane < frame.format->plane_count(); ++plane)
    bytes = std::max(bytes, frame.row_bytes(plane));
  return bytes / frame.format->sample_bytes();
}

/// The samples of a row that so many adjacent pixels of any ROI read.
int64_t get_max_sample_span(const ResizeProblem& problem, int64_t pixels) {
  constexpr int64_t samples_per_pixel = 4;
  // Each window reaches two steps to either side, or for bicubic chroma, a few pixels more.
  const double span = static_cast<double>(pixels + 3) * problem.get_max_step() + 16;
  return static_cast<int64_t>(std::min<double>(span, problem.input.width)) * samples_per_pixel;
}

simd::SampleBits get_sample_bits(const PixelFormat& format) {
  const int shift = format.get_sample_shift();
  return {static_cast<uint16_t>(((1 << format.depth) - 1) << shift), 16 - format.depth - shift};
}

/// The first of some samples, and the one after the last.
using Span = std::pair<int64_t, int64_t>;
constexpr Span no_samples{INT64_MAX, 0};

Span merge_spans(Span a, Span b) {
  return {std::min(a.first, b.first), std::max(a.second, b.second)};
}

template <typename T>
class SeparableKernel final : public TwoStageKernel<T> {
 public:
  SeparableKernel(const ImageProblem& problem, ColorStage<T> stage, const HardwareConfig& hardware)
      : TwoStageKernel<T>(problem, std::move(stage), hardware),
        transposes_(problem.is_transposed()),
        sample_bytes_(problem.input.format->sample_bytes()),
        sample_bits_(get_sample_bits(*problem.input.format)),
        is_big_endian_(problem.input.format->is_big_endian),
        column_builder_(problem, Filter::Direction::horizontal),
        row_builder_(problem, Filter::Direction::vertical),
        is_bayer_(problem.input.format->is_bayer()),
        green_merger_(problem, hardware),
        sample_pitch_(get_band_pitch<T>(get_max_row_samples(problem.input))),
        pixel_pitch_(get_band_pitch<T>(problem.size.width)),
        max_columns_(std::min(get_max_sample_span(problem, side) + 2 * side, sample_pitch_)),
        to_columns_(make_tile_copy({side, sample_pitch_, 1}, {side, 1, side}, hardware)),
        to_rows_(transposes_ ? make_tile_copy({side, side, pixel_pitch_}, {side, 1, 1}, hardware)
                             : make_tile_copy({side, side, 1}, {side, 1, pixel_pitch_}, hardware)) {
    if constexpr (std::is_same_v<T, float>) {
      kernels_ = simd::get_image_microkernels(hardware).separable_float;
    } else {
      kernels_ = simd::get_image_microkernels(hardware).separable_int16;
    }
    // The vertical filter reads the whole frame.
    this->cost += hardware.resampled_element_cost * problem.input.logical_tensor().shape.elements();
    this->table_bytes =
        Arena::get_bytes<Tables>(1) +
        std::max(column_builder_.get_temporary_bytes(), row_builder_.get_temporary_bytes());
    const ImageSize size = problem.get_unrotated_size();
    for (const int index : list_components(problem)) {
      const PixelFormat::Component& component = problem.input.format->components[index];
      if (const RowSelection rows(problem.input, component);
          groups_.empty() || groups_.back().rows != rows) {
        groups_.push_back({components_.size(), 0,
                           problem.input.row_bytes(component.plane) / sample_bytes_, rows});
      }
      components_.push_back(component);
      groups_.back().end = components_.size();
      this->table_bytes += Arena::get_bytes<Span>(ceil_div(size.width, side));
      if (shares_taps(components_.size() - 1)) continue;
      this->table_bytes +=
          column_builder_.get_tap_bytes<T>() +
          (blends_row_pairs() ? row_builder_.get_blend_bytes() : row_builder_.get_tap_bytes<T>());
    }
  }

  size_t get_scratch_bytes(const void* table_memory) const noexcept override {
    const auto* tables = static_cast<const Tables*>(table_memory);
    int64_t columns = tables == nullptr ? max_columns_ : 0;
    for (int64_t x = 0; tables != nullptr && x < tables->width; x += side) {
      for (const Group& group : groups_) {
        const auto [first, end] = get_read_span(*tables, group, x);
        columns = std::max(columns, end - first + 2 * side);
      }
    }
    return Arena::get_bytes<T>(get_band_size()) + Arena::get_bytes<T>(side * sample_pitch_) +
           Arena::get_bytes<T>(side * side) + Arena::get_bytes<T>(side * columns);
  }

  const void* build_tables(const ResizeProblem& problem, const ImageGeometry& geometry,
                           Arena arena) const noexcept override {
    Tables& tables = arena.construct<Tables>();
    tables.width = geometry.content_rect.width;
    tables.height = geometry.content_rect.height;
    for (size_t i = 0; i < components_.size(); ++i) {
      const PixelFormat::Component& component = components_[i];
      ComponentTables& table = tables.components[i];
      if (shares_taps(i)) {
        table = tables.components[i - 1];
      } else {
        table.columns = column_builder_.build_taps<T>(
            {problem, geometry, component, Filter::Direction::horizontal}, arena);
        const Filter vertical(problem, geometry, component, Filter::Direction::vertical);
        if (blends_row_pairs()) {
          table.row_blends = row_builder_.build_blends(vertical, arena);
        } else {
          table.rows = row_builder_.build_taps<T>(vertical, arena);
        }
      }
      const int64_t offset = component.offset / sample_bytes_;
      const int64_t step = component.step / sample_bytes_;
      auto* const tile_spans = arena.allocate<Span>(ceil_div(tables.width, side));
      table.tile_spans = tile_spans;
      for (int64_t x = 0; x < tables.width; ++x) {
        const Taps& taps = table.columns[x];
        const Span read{offset + taps.first * step,
                        offset + (taps.first + taps.count - 1) * step + 1};
        tile_spans[x / side] = x % side == 0 ? read : merge_spans(tile_spans[x / side], read);
      }
    }
    return &tables;
  }

 private:
  using Taps = simd::Taps<T>;
  /// Of the square tiles that are transposed.
  static constexpr int64_t side = simd::strip_rows<T>;

  struct ComponentTables {
    const Taps* columns;
    /// One of these two is set.
    const Taps* rows;
    const simd::RowBlends* row_blends;
    /// For each tile of pixels, the samples of the plane's row that it reads.
    const Span* tile_spans;
  };
  struct Tables {
    std::array<ComponentTables, 4> components;
    /// Along the stored frame's axes.
    int64_t width;
    int64_t height;
  };
  /// The components that are in the same rows.
  struct Group {
    size_t first;
    size_t end;
    int64_t row_samples;
    RowSelection rows;
  };

  /// The strides of the two loops count samples.
  static transfer::StridedCopy make_tile_copy(simd::Loop outer, simd::Loop inner,
                                              const HardwareConfig& hardware) {
    transfer::LoopNest nest{{outer, inner}, {sizeof(T), 1, 1}};
    for (simd::Loop& loop : nest.loops)
      loop = {loop.extent, loop.source * int{sizeof(T)}, loop.destination * int{sizeof(T)}};
    return {nest, hardware};
  }

  static void copy_tiles(const transfer::StridedCopy& copy, const T* source, T* destination,
                         const simd::Loop& tiles = {}) noexcept {
    copy.run(reinterpret_cast<const std::byte*>(source), reinterpret_cast<std::byte*>(destination),
             tiles);
  }

  int64_t get_component_pitch() const noexcept {
    return pixel_pitch_ * (transposes_ ? transposed_band_rows : side);
  }
  int64_t get_band_size() const noexcept { return (is_bayer_ ? 4 : 3) * get_component_pitch(); }
  bool shares_taps(size_t i) const noexcept {
    return i > 0 && !is_bayer_ && components_[i].x_shift == components_[i - 1].x_shift;
  }

  static Span get_read_span(const Tables& tables, const Group& group, int64_t x) noexcept {
    Span read = no_samples;
    for (size_t i = group.first; i < group.end; ++i)
      read = merge_spans(read, tables.components[i].tile_spans[x / side]);
    return read;
  }

  bool blends_row_pairs() const noexcept {
    return std::is_same_v<T, int16_t> && sample_bytes_ == 1;
  }

  void filter_vertically(const ComponentTables& table, int64_t y, const std::byte* plane,
                         int64_t stride, T* output, int64_t count) const noexcept {
    if (sample_bytes_ == 2) {
      kernels_.filter_word_rows[is_big_endian_](plane, stride, table.rows[y], sample_bits_, output,
                                                count);
    } else if constexpr (std::is_same_v<T, float>) {
      kernels_.filter_byte_rows(plane, stride, table.rows[y], {}, output, count);
    } else {
      kernels_.filter_byte_rows(plane, stride, table.row_blends[y], output, count);
    }
  }

  /// Works on one tile of pixels at a time, so that its columns stay in the L1 cache.
  void filter_horizontally(const Tables& tables, const Group& group, const Rect& window,
                           const T* rows, int64_t first_sample, T* strips,
                           Arena arena) const noexcept {
    constexpr int64_t size = sizeof(T);
    T* const filtered = arena.allocate<T>(side * side);
    T* const columns = arena.allocate<T>(0);
    const int64_t end = window.x + window.width;
    const int64_t column_pitch = transposes_ ? pixel_pitch_ : 1;
    for (int64_t x = window.x; x < end; x += side) {
      const Span read = get_read_span(tables, group, x);
      const int64_t start = (read.first - first_sample) / side * side;
      copy_tiles(
          to_columns_, rows + start, columns,
          {ceil_div(read.second - first_sample - start, side), side * size, side * side * size});
      for (size_t i = group.first; i < group.end; ++i) {
        const PixelFormat::Component& component = components_[i];
        // A sample is 1 or 2 bytes.
        const int64_t shift = sample_bytes_ - 1;
        kernels_.filter_columns(columns, (component.offset >> shift) - first_sample - start,
                                component.step >> shift, tables.components[i].columns + x, filtered,
                                std::min(side, end - x));
        copy_tiles(to_rows_, filtered,
                   strips + i * get_component_pitch() + (x - window.x) * column_pitch);
      }
    }
  }

  /// Filters at most `side` rows of `window`, which is along the stored frame's axes.
  void filter_window(const Tables& tables, const FrameView& frame, const Rect& window, T* strips,
                     Arena arena) const noexcept {
    T* const rows = arena.allocate<T>(side * sample_pitch_);
    for (const Group& group : groups_) {
      Span read = no_samples;
      for (int64_t x = window.x; x < window.x + window.width; x += side) {
        read = merge_spans(read, get_read_span(tables, group, x));
      }
      const int64_t count =
          std::min(std::max(read.second - read.first, simd::row_step), group.row_samples);
      const int64_t first = std::min(read.first, group.row_samples - count);

      const std::byte* const first_row = group.rows.get_first_row(frame) + first * sample_bytes_;
      const int64_t stride = group.rows.get_stride(frame);
      for (int64_t y = 0; y < side; ++y) {
        T* const output = rows + y * sample_pitch_;
        if (y < window.height) {
          filter_vertically(tables.components[group.first], window.y + y, first_row, stride, output,
                            count);
        } else if (std::is_same_v<T, float>) {
          // Lanes that no pixel needs are still computed, and a stale subnormal there would be
          // slow.
          std::fill_n(output, count, 0);
        }
      }
      filter_horizontally(tables, group, window, rows, first, strips, arena);
    }
  }

  Band<T> resample(const void* table_memory, const FrameView& frame, RowRange range,
                   std::byte* scratch) const noexcept override {
    const Tables& tables = *static_cast<const Tables*>(table_memory);
    const auto [row, end] = range;
    Arena arena(scratch);
    T* const strips = arena.allocate<T>(get_band_size());
    const auto finish_band = [&](T* samples, int64_t row_count) {
      const Band<T> band{samples, row_count, pixel_pitch_, get_component_pitch()};
      green_merger_.merge_rows(samples, band, transposes_ ? tables.height : tables.width);
      return band;
    };
    if (!transposes_) {
      filter_window(tables, frame, {0, row, tables.width, end - row}, strips, arena);
      return finish_band(strips, std::min(side, end - row));
    }
    // A part's first row may lie inside a tile.
    const int64_t first = row / side * side;
    const int64_t count = std::min(transposed_band_rows, end - first);
    for (int64_t y = 0; y < tables.height; y += side) {
      filter_window(tables, frame, {first, y, count, tables.height - y}, strips + y, arena);
    }
    return finish_band(strips + (row - first) * pixel_pitch_, first + count - row);
  }

  bool transposes_;
  int64_t sample_bytes_;
  simd::SampleBits sample_bits_;
  bool is_big_endian_;
  SeparableTapBuilder column_builder_;
  SeparableTapBuilder row_builder_;
  bool is_bayer_;
  GreenMerger<T> green_merger_;
  simd::SeparableMicrokernels<T> kernels_;
  std::vector<PixelFormat::Component> components_;
  std::vector<Group> groups_;
  /// The row pitches of a strip, before the horizontal filter and after it.
  int64_t sample_pitch_;
  int64_t pixel_pitch_;
  /// The most columns that one tile of any ROI needs transposed.
  int64_t max_columns_;
  transfer::StridedCopy to_columns_;
  /// A plain copy if the orientation transposes, since the columns are then the upright rows.
  transfer::StridedCopy to_rows_;
};

bool has_few_taps(const ImageProblem& problem, const HardwareConfig&) {
  // Each product is rounded. At this reduction, the errors of a flat area add up to 0.2 levels.
  constexpr double max_fixed_point_step = 32;
  if (problem.interpolation == Interpolation::bicubic ||
      problem.interpolation == Interpolation::bilinear ||
      problem.interpolation == Interpolation::nearest)
    return true;
  // No ROI is reduced by much more than the whole source is.
  return std::ranges::all_of(
      std::array{Filter::Direction::horizontal, Filter::Direction::vertical}, [&](auto direction) {
        return Filter(problem, problem.geometry, problem.input.format->components[0], direction)
                   .get_step() <= max_fixed_point_step;
      });
}

/// Fixed point keeps more bits of a deep sample than 8-bit codes show, but it is not exact.
bool supports_fixed_codes(const ImageProblem& problem, const HardwareConfig& hardware) {
  return (problem.input.format->depth == 8 || !problem.is_exact) && has_few_taps(problem, hardware);
}

bool supports_fixed_floats(const ImageProblem& problem, const HardwareConfig& hardware) {
  return problem.input.format->depth == 8 && has_few_taps(problem, hardware);
}

}  // namespace

constexpr ImageKernelEntry separable_int16_to_codes{
    "separable_int16_to_codes", supports_codes<supports_fixed_codes>,
    create_two_stage<SeparableKernel<int16_t>, make_code_stage>};
constexpr ImageKernelEntry separable_int16_to_float{
    "separable_int16_to_float", supports_fixed_floats,
    create_two_stage<SeparableKernel<int16_t>, make_float_stage<>>};
constexpr ImageKernelEntry separable_float{
    "separable_float", simd::supports_any_problem,
    create_two_stage<SeparableKernel<float>, make_float_stage<float>>};

}  // namespace tessera::image
