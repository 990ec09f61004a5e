#pragma once

#include "tessera/image/row_writer.h"
#include "tessera/tensor/view.h"

namespace tessera::image {

/// Runs the selected kernel on a frame or on each of its ROIs, a band of rows at a time.
class ImagePipeline {
 public:
  ImagePipeline(const ImageProblem& problem, const HardwareConfig& hardware);

  const ResizeProblem& get_problem() const noexcept { return problem_; }
  simd::KernelNames get_kernel_names() const;
  int64_t get_cost() const noexcept { return kernel_->cost; }
  int get_max_parts() const noexcept;
  size_t get_workspace_bytes() const noexcept;

  /// Parts share a single image by rows, and a batch by images.
  void run(const FrameView& frame, std::span<const Rect> rois, std::byte* output,
           std::byte* workspace, Part part) const noexcept;

 private:
  ResizeProblem problem_;
  const ImageKernelEntry& entry_;
  std::unique_ptr<ImageKernel> kernel_;
  OutputStage output_stage_;
  /// These three are unused with ROIs, which change on each frame.
  Rect content_;
  Memory table_memory_;
  const void* tables_ = nullptr;
  size_t scratch_bytes_;
};

}  // namespace tessera::image
