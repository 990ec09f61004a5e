#include "tessera/image/image_pipeline.h"

namespace tessera::image {

ImagePipeline::ImagePipeline(const ImageProblem& problem, const HardwareConfig& hardware)
    : problem_(static_cast<const ResizeProblem&>(problem)),
      entry_(simd::select_kernel(get_image_kernels(), problem, hardware)),
      kernel_(entry_.create_kernel(problem, hardware)),
      output_stage_(problem, kernel_->row_format, hardware),
      content_(problem.geometry.upright_content_rect) {
  if (problem.batch_size == 0) {
    table_memory_ = Memory({kernel_->table_bytes});
    tables_ = kernel_->build_tables(problem, problem.geometry, Arena(table_memory_.bytes().data()));
  }
  scratch_bytes_ = kernel_->get_scratch_bytes(tables_);
}

simd::KernelNames ImagePipeline::get_kernel_names() const {
  simd::KernelNames names = output_stage_.transfer->get_kernel_names();
  names.insert(names.begin(), entry_.name);
  return names;
}

int ImagePipeline::get_max_parts() const noexcept {
  if (!output_stage_.transfer->is_divisible()) return 1;
  return problem_.batch_size > 0 ? static_cast<int>(problem_.batch_size) : INT32_MAX;
}

size_t ImagePipeline::get_workspace_bytes() const noexcept {
  return Arena::get_bytes<std::byte>(output_stage_.get_staging_bytes()) +
         Arena::get_bytes<simd::OutputSegment>(output_stage_.get_segment_count()) +
         output_stage_.transfer->get_scratch_bytes() + scratch_bytes_ +
         (problem_.batch_size > 0 ? kernel_->table_bytes : 0);
}

void ImagePipeline::run(const FrameView& frame, std::span<const Rect> rois, std::byte* output,
                        std::byte* workspace, Part part) const noexcept {
  const transfer::DefaultFloatEnvironment environment;
  Arena arena(workspace);
  RowWriter writer(output_stage_, output, arena, part);
  auto* const scratch = arena.allocate<std::byte>(scratch_bytes_);
  const auto write_image = [&](int64_t image, const Rect& content, const void* tables, Part share) {
    writer.write_border(image, 0, content.y, share);
    writer.start_image(image, content);
    kernel_->write_rows(tables, frame, {share.begin(content.height), share.end(content.height)},
                        writer, scratch);
    writer.write_border(image, content.y + content.height, problem_.size.height, share);
  };
  if (problem_.batch_size == 0) return write_image(0, content_, tables_, part);

  for (int64_t image = part.index; image < problem_.batch_size; image += part.count) {
    const Rect source =
        image < std::ssize(rois) ? rois[image].intersection(problem_.source) : Rect{};
    if (source.empty()) {
      writer.write_border(image, 0, problem_.size.height, {});
    } else {
      const ImageGeometry geometry(problem_, source);
      write_image(image, geometry.upright_content_rect,
                  kernel_->build_tables(problem_, geometry, arena), {});
    }
  }
}

}  // namespace tessera::image
