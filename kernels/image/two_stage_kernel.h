// The base of kernels that resample a band of rows into scratch memory, and then apply the colour
// transform to it.
#pragma once

#include "tessera/image/row_writer.h"

namespace tessera::image {

/// If the orientation transposes, a band is a vertical strip of the frame that gives this many
/// rows.
inline constexpr int64_t transposed_band_rows = 64;

/// Has room for the colour microkernels' reads. It is an odd number of cache lines, so that a
/// band's rows have no cache conflict.
template <typename Sample>
int64_t get_band_pitch(int64_t sample_count) {
  return round_up(sample_count, simd::row_alignment) + simd::strip_rows<Sample>;
}

/// Resampled rows, with pitches in samples.
template <typename Sample>
struct Band {
  const Sample* samples;
  int64_t row_count;
  int64_t row_pitch;
  int64_t component_pitch;
};

/// Averages the two green components of a Bayer frame's resampled rows.
template <typename Sample>
class GreenMerger {
 public:
  GreenMerger(const ResizeProblem& problem, const HardwareConfig& hardware) {
    if (!problem.input.format->is_bayer()) return;
    green_index_ = list_components(problem)[0] == 1 ? 0 : 1;
    if constexpr (std::is_same_v<Sample, float>) {
      average_ = simd::get_image_microkernels(hardware).average_floats;
    } else {
      average_ = simd::get_image_microkernels(hardware).average_fixed;
    }
  }

  /// `samples` is `band.samples`. Does nothing for other formats.
  void merge_rows(Sample* samples, const Band<Sample>& band, int64_t width) const noexcept {
    for (int64_t y = 0; average_ != nullptr && y < band.row_count; ++y) {
      Sample* const row = samples + y * band.row_pitch;
      average_(row + green_index_ * band.component_pitch, row + 3 * band.component_pitch, width);
    }
  }

 private:
  simd::AverageMicrokernel<Sample> average_ = nullptr;
  int64_t green_index_ = 0;
};

template <typename Sample>
struct ColorStage {
  Coefficients<Sample> channels;
  simd::SelectColorMicrokernel<Sample> select_microkernel;
  bool writes_codes;
  bool is_interleaved;
};

inline ColorStage<int16_t> make_code_stage(const ImageProblem& problem,
                                           const HardwareConfig& hardware) {
  return {problem.code_coefficients, simd::get_image_microkernels(hardware).fixed_to_codes, true,
          problem.is_interleaved};
}

template <typename Sample = int16_t>
ColorStage<Sample> make_float_stage(const ImageProblem& problem, const HardwareConfig& hardware) {
  const simd::ImageMicrokernels microkernels = simd::get_image_microkernels(hardware);
  // Floats that will be narrowed are faster to interleave afterwards.
  const bool is_interleaved = problem.is_interleaved && type_info(problem.output.type).bits >= 32;
  if constexpr (std::is_same_v<Sample, float>) {
    return {problem.color.get_float_coefficients(problem.is_exact), microkernels.floats_to_floats,
            false, is_interleaved};
  } else {
    return {problem.color.get_fixed_coefficients(problem.is_exact), microkernels.fixed_to_floats,
            false, is_interleaved};
  }
}

/// The `create_kernel` of an entry.
template <class Kernel, auto make_stage>
std::unique_ptr<ImageKernel> create_two_stage(const ImageProblem& problem,
                                              const HardwareConfig& hardware) {
  return std::make_unique<Kernel>(problem, make_stage(problem, hardware), hardware);
}

/// The predicate of an entry that uses make_code_stage().
template <auto supports_resampling>
bool supports_codes(const ImageProblem& problem, const HardwareConfig& hardware) {
  return !problem.code_coefficients.empty() && supports_resampling(problem, hardware);
}

template <typename Sample>
class TwoStageKernel : public ImageKernel {
 public:
  TwoStageKernel(const ImageProblem& problem, ColorStage<Sample> stage,
                 const HardwareConfig& hardware)
      : channels_(std::move(stage.channels)) {
    const int per_plane = stage.is_interleaved ? std::ssize(channels_) : 1;
    for (size_t i = 0; i < channels_.size(); i += per_plane)
      color_microkernels_.push_back(stage.select_microkernel(&channels_[i], per_plane));
    row_format = {stage.writes_codes, stage.is_interleaved,
                  hardware.vector_bytes / (stage.writes_codes ? 1 : int{sizeof(Sample)})};
    cost = hardware.resampled_element_cost * problem.output.shape.elements();
  }

  void write_rows(const void* tables, const FrameView& frame, RowRange rows, RowWriter& writer,
                  std::byte* scratch) const noexcept override {
    while (rows.first < rows.end)
      rows.first += write_band(resample(tables, frame, rows, scratch), rows.first, writer);
  }

 protected:
  /// Returns at least one of `rows`, starting at the first.
  virtual Band<Sample> resample(const void* tables, const FrameView& frame, RowRange rows,
                                std::byte* scratch) const noexcept = 0;

  /// Returns the band's row count.
  int64_t write_band(const Band<Sample>& band, int64_t first_row,
                     RowWriter& writer) const noexcept {
    for (int64_t y = 0; y < band.row_count;) {
      const RowWriter::Rows rows = writer.acquire_rows({first_row + y, first_row + band.row_count});
      simd::ColorRows<Sample> args{band.samples + y * band.row_pitch,
                                   band.component_pitch,
                                   rows.data,
                                   writer.get_width(),
                                   {rows.count, band.row_pitch, rows.row_stride}};
      for (size_t i = 0; i < color_microkernels_.size(); ++i) {
        args.output = rows.data + i * rows.plane_stride;
        color_microkernels_[i](&channels_[i], args);
      }
      writer.commit_rows(first_row + y, rows.count);
      y += rows.count;
    }
    return band.row_count;
  }

  Coefficients<Sample> channels_;

 private:
  /// One for each plane.
  std::vector<simd::ColorMicrokernel<Sample>> color_microkernels_;
};

}  // namespace tessera::image
