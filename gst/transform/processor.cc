#include "transform/processor.h"

namespace tessera::gst {
namespace property {

const Property<int> n_threads = make_count_property(
    "n-threads", "The most threads that work on a buffer; 0 for one on each core", 1);

const Property<Layout> input_layout = make_parsed_property(
    "input-layout",
    "The layout of the input tensor, such as NCHW, in place of what its caps say. With neither, "
    "it is read as channels-last",
    Layout::parse);
const Property<GstVideoOrientationMethod> video_direction{
    {"video-direction",
     "How video is rotated or flipped to make it upright. auto follows the image-orientation tag, "
     "and resets that tag downstream",
     int{GST_VIDEO_ORIENTATION_AUTO}, gst_video_orientation_method_get_type},
    [](const PropertyInfo::Value& value) {
      const auto method = static_cast<GstVideoOrientationMethod>(std::get<int>(value));
      if (method == GST_VIDEO_ORIENTATION_CUSTOM)
        throw_error("video-direction=custom is not supported");
      return method;
    }};
const Property<bool> flat = make_bool_property(
    "flat",
    "Label the output as one axis of uint8 in other/tensors, for an inference element that wants "
    "raw bytes");

}  // namespace property

int ProcessorConfig::get_max_parts() const {
  const int count = settings[property::n_threads].value_or(1);
  return count == 0 ? static_cast<int>(g_get_num_processors()) : count;
}

Processor::Processor(const ops::PlanBase& plan)
    : output{{std::from_range, plan.outputs()}},
      workspace_bytes(plan.workspace_requirements().bytes),
      kernel_names(std::from_range, plan.get_kernel_names()) {
  for (size_t i = 0; i < plan.input_count(); ++i)
    input_sizes.push_back(plan.input_requirements(i).bytes);
  for (size_t i = 0; i < plan.output_count(); ++i) {
    output_sizes.push_back(plan.output_requirements(i).bytes);
    is_for_mla |= plan.output(i).layout.is_mla();
  }
}

}  // namespace tessera::gst
