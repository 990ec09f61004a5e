// Packed 8-bit RGB or grey that is not resized: the frame's own bytes, in the output's order.
#include <ranges>

#include "tessera/image/two_stage_kernel.h"

namespace tessera::image {
namespace {

class UnscaledKernel final : public TwoStageKernel<uint8_t> {
 public:
  UnscaledKernel(const ImageProblem& problem, ColorStage<uint8_t> stage,
                 const HardwareConfig& hardware)
      : TwoStageKernel(problem, std::move(stage), hardware) {
    cost = hardware.unscaled_element_cost * problem.output.shape.elements();
    const PixelFormat& format = *problem.input.format;
    const int last = format.component_count() - 1;
    const bool is_reversed = problem.channel_order == ChannelOrder::bgr;
    const PixelFormat::Component& first = format.components[is_reversed ? last : 0];
    const int64_t channel_step =
        (format.components[is_reversed ? 0 : last].offset - first.offset) / 2;
    const auto& [source, scaled, content, upright_content] = problem.geometry;
    first_row_ = source.y + content.y - scaled.y;
    row_offset_ = first.offset + (source.x + content.x - scaled.x) * first.step;

    const int64_t channel_count = std::ssize(channels_);
    const int64_t pitch = round_up(content.width, simd::row_alignment);
    row_pitch_ = channel_count * pitch;
    band_row_count_ = std::max<int64_t>(hardware.band_bytes / row_pitch_, 1);
    component_pitch_ = channel_step;
    const int step = channels_[0].step;
    if (step == first.step && (!problem.is_interleaved || step == 1 || channel_step == 1)) return;
    component_pitch_ = problem.is_interleaved ? 1 : pitch;
    reorder_.emplace(transfer::LoopNest{{{content.width, first.step, step},
                                         {channel_count, channel_step, component_pitch_}}},
                     hardware);
  }

  size_t get_scratch_bytes(const void*) const noexcept override {
    return reorder_ ? Arena::get_bytes<uint8_t>(band_row_count_ * row_pitch_) : 0;
  }
  const void* build_tables(const ResizeProblem&, const ImageGeometry&,
                           Arena) const noexcept override {
    return nullptr;
  }

 private:
  Band<uint8_t> resample(const void*, const FrameView& frame, RowRange rows,
                         std::byte* scratch) const noexcept override {
    const int64_t count = std::min(band_row_count_, rows.end - rows.first);
    const int64_t stride = frame.plane(0).stride;
    const std::byte* const first = frame.row(0, first_row_ + rows.first) + row_offset_;
    if (!reorder_)
      return {reinterpret_cast<const uint8_t*>(first), count, stride, component_pitch_};
    reorder_->run(first, scratch, {count, stride, row_pitch_});
    return {reinterpret_cast<const uint8_t*>(scratch), count, row_pitch_, component_pitch_};
  }

  /// Of the first content sample.
  int64_t first_row_;
  int64_t row_offset_;
  int64_t row_pitch_;
  int64_t component_pitch_;
  int64_t band_row_count_;
  /// Unset if the colour microkernel can read the frame in place.
  std::optional<transfer::StridedCopy> reorder_;
};

bool is_unscaled(const ImageProblem& problem) {
  const PixelFormat& format = *problem.input.format;
  const bool is_rgb_to_gray =
      format.model == PixelFormat::Model::rgb && problem.channel_order == ChannelOrder::gray;
  // A colour microkernel reads at least a vector of pixels.
  return problem.is_exact && !is_rgb_to_gray && format.depth == 8 && format.plane_count() == 1 &&
         problem.batch_size == 0 && problem.input.orientation == Orientation::identity &&
         problem.geometry.content_rect.width >= simd::row_alignment;
}

/// Each code must be its level, or for int8, that less 128. Fixed point is faster for other codes.
bool supports_unscaled_codes(const ImageProblem& problem, const HardwareConfig&) {
  const auto is_identity = [flip = problem.output.type == Type::int8 ? 0x80
                                                                     : 0](const LevelCodes& codes) {
    return std::ranges::equal(codes, std::views::iota(0, 256), {}, {},
                              [&](int level) { return std::byte(level ^ flip); });
  };
  return is_unscaled(problem) && !problem.level_codes.empty() &&
         std::ranges::all_of(problem.level_codes, is_identity);
}

template <bool WritesCodes>
ColorStage<uint8_t> make_unscaled_stage(const ImageProblem& problem,
                                        const HardwareConfig& hardware) {
  // Planes of floats are gathered straight from the frame's pixels.
  const int planar_step = WritesCodes ? 1 : problem.input.format->components[0].step;
  Coefficients<uint8_t> channels = problem.color.get_unscaled_coefficients(
      problem.is_interleaved ? problem.color.get_channel_count() : planar_step);
  for (auto& channel : channels) channel.flips_sign = problem.output.type == Type::int8;
  const simd::ImageMicrokernels microkernels = simd::get_image_microkernels(hardware);
  return {std::move(channels),
          WritesCodes ? microkernels.unscaled_to_codes : microkernels.unscaled_to_floats,
          WritesCodes, problem.is_interleaved};
}

}  // namespace

constexpr ImageKernelEntry unscaled_to_codes{
    "unscaled_to_codes", supports_unscaled_codes,
    create_two_stage<UnscaledKernel, make_unscaled_stage<true>>};
constexpr ImageKernelEntry unscaled_to_float{
    "unscaled_to_float",
    [](auto& problem, auto&) { return is_unscaled(problem) && problem.level_codes.empty(); },
    create_two_stage<UnscaledKernel, make_unscaled_stage<false>>};

}  // namespace tessera::image
