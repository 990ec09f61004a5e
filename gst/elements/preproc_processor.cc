#include "elements/preproc_processor.h"

#include "meta/geometry_meta.h"

namespace tessera::gst::preproc {
namespace {

namespace op = ops::preproc;

class PreprocProcessor : public Processor {
 public:
  PreprocProcessor(op::Plan plan, const Rect& image, RoiSelector roi_selector)
      : Processor(plan),
        plan_(std::move(plan)),
        image_(image),
        roi_selector_(std::move(roi_selector)) {
    const TensorSpec output = plan_.output().with_rank(Shape::max_dimensions);
    const auto get_extent = [&](char name) {
      const size_t axis = output.axis_names().find(name);
      return axis == std::string::npos ? 1 : static_cast<int>(output.shape[axis]);
    };
    geometry_ = {static_cast<int>(image.width), static_cast<int>(image.height), get_extent('W'),
                 get_extent('H')};
    if (get_batch_size() == 0) add_image_geometry(whole_frame, plan_.params().input.visible());
    regions_.rects.assign_range(plan_.get_slices());
    regions_.ids.assign(regions_.rects.size(), whole_frame);
  }

  size_t count_outputs(GstBuffer* input) override {
    const int64_t batch_size = get_batch_size();
    if (batch_size == 0) return 1;
    if (plan_.get_slices().empty()) roi_selector_.select_rois(input, plan_, image_, regions_);
    return ceil_div(std::ssize(regions_.rects), batch_size);
  }

  std::optional<std::string> take_warning() override { return roi_selector_.take_warning(); }

  std::string describe_empty_stream() const override {
    const int64_t min_size = plan_.params().roi_min_size;
    return text::concat("no tensor was made: batch-size=", get_batch_size(),
                        " makes one image for each ", "GstVideoRegionOfInterestMeta",
                        roi_selector_.describe_types(),
                        min_size > 0 ? text::concat(" that reaches roi-min-size=", min_size) : "",
                        ", and no frame had one; unset batch-size to convert whole frames");
  }

  void process_buffer(const BufferContext& context) override {
    const TensorView output = plan_.output_view(context.outputs[0]);
    if (get_batch_size() == 0) {
      context.run_plan(plan_, *context.frame, output);
    } else {
      const size_t first = context.index * get_batch_size();
      const size_t count = std::min<size_t>(get_batch_size(), regions_.rects.size() - first);
      context.run_plan(plan_, *context.frame, std::span(regions_.rects).subspan(first, count),
                       output);
      describe_batch(first, count);
    }
    set_geometry_meta(context.output_buffer, geometry_);
  }

 private:
  static constexpr int whole_frame = -1;

  int64_t get_batch_size() const { return plan_.params().get_batch_size(); }

  void describe_batch(size_t first, size_t count) {
    geometry_.first_index = static_cast<int>(first);
    geometry_.total = static_cast<int>(regions_.rects.size());
    geometry_.roi_ids.clear();
    geometry_.matrices.clear();
    geometry_.contents.clear();
    for (size_t index = first; index < first + count; ++index)
      add_image_geometry(regions_.ids[index], regions_.rects[index]);
  }

  /// `source` is in the stored frame's coordinates.
  void add_image_geometry(int id, const Rect& source) {
    const Rect content = plan_.get_content_rect(source);
    op::Matrix matrix = plan_.matrix(source);
    if (!content.empty()) {
      matrix[2] -= image_.x;
      matrix[5] -= image_.y;
    }
    geometry_.roi_ids.push_back(id);
    geometry_.matrices.append_range(matrix);
    geometry_.contents.append_range(
        std::array{content.x, content.y, content.width, content.height});
  }

  op::Plan plan_;
  Rect image_;
  RoiSelector roi_selector_;
  RegionList regions_;
  GeometryMeta geometry_;
};

}  // namespace

std::unique_ptr<Processor> make_processor(op::Plan plan, const Rect& image,
                                          RoiSelector roi_selector) {
  return std::make_unique<PreprocProcessor>(std::move(plan), image, std::move(roi_selector));
}

}  // namespace tessera::gst::preproc
