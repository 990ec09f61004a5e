// boxdec decodes a detector's heads into boxes, keypoints and masks, in the frame's coordinates.
//
//   gst-launch-1.0 videotestsrc num-buffers=30 ! preproc ! ortinfer model=yolo11n.onnx ! boxdec !
//       fakesink

#include "tessera/ops/boxdec.h"

#include "elements/decoder.h"
#include "elements/elements.h"
#include "elements/region_property.h"
#include "meta/geometry_meta.h"
#include "tessera/model/labels.h"

namespace tessera::gst::boxdec {
namespace {

namespace op = ops::boxdec;

const PropertyGroup<op::Params> properties{
    {&op::Params::format,
     make_text_property(
         "format",
         "The heads' format: yolov8, yolov5, yolox, nanodet, yunet, end-to-end, ssd, "
         "tflite, detr or rt-detr. Unset: from the model's metadata, or the only one "
         "that fits")},
    {&op::Params::threshold, make_real_property("threshold", "Keep the scores above this", 0.25)},
    {&op::Params::iou,
     make_real_property("iou",
                        "Suppress a box that overlaps a better one of its class by more than this; "
                        "1 for no NMS. -1 (unset): 0.7 for yolov8, 1 for the formats that need no "
                        "NMS, else 0.45",
                        -1)},
    {&op::Params::class_agnostic, make_bool_property("class-agnostic", "Suppress across classes")},
    {&op::Params::classes,
     make_parsed_property(
         "classes", "Keep only these classes, by number or label, such as person,2. Unset: all",
         [](std::string_view text) {
           const std::vector<std::string_view> names = text::split(text, ",");
           return std::vector<std::string>(names.begin(), names.end());
         })},
    {&op::Params::max_boxes,
     make_integer_property("max-boxes", "The most boxes of an image, 1 to 65535", 300)},
    {&op::Params::scores,
     make_choice_property<ScoreKind>(
         "scores",
         "What the scores are: logits, probabilities, or auto, which decides from their values",
         {"auto", "logits", "probabilities"}, "auto")},
    {&op::Params::box_units,
     make_choice_property<BoxUnits>("box-units",
                                    "The unit of decoded boxes: pixels, normalized (0..1), or "
                                    "auto, which decides from their values",
                                    {"auto", "pixels", "normalized"}, "auto")},
    {&op::Params::keypoints,
     make_integer_property("keypoints",
                           "The keypoints of each box. 0 (unset): from the model's metadata")},
    {&op::Params::anchors,
     make_reals_property("anchors",
                         "For YOLOv5's raw heads: the width and height of each anchor in pixels, "
                         "level by level. Unset: YOLOv5's")},
    {&op::Params::input_size,
     make_size_property("input-size", "WxH of the model's input. Unset: from the geometry meta",
                        "WxH")}};

class BoxdecProcessor : public HeadProcessor<op::Plan> {
 public:
  using HeadProcessor::HeadProcessor;

  void process_buffer(const BufferContext& context) override {
    make_views(context);
    mappings_.clear();
    if (read_geometry_meta(context.input_buffer, geometry_)) {
      for (size_t image = 0; image < geometry_.get_image_count(); ++image)
        mappings_.push_back(geometry_.get_mapping(image));
    }
    context.run_plan(plan_, inputs_, mappings_, outputs_);
  }

 private:
  GeometryMeta geometry_;
  std::vector<ImageMapping> mappings_;
};

std::unique_ptr<Processor> create_processor(const ProcessorConfig& config) {
  const ModelOutput heads(config);
  op::Params params = properties.read(
      config.settings, {.inputs = heads.get_heads(), .max_parts = config.get_max_parts()});
  op::validate_settings(params);
  const std::vector<TensorSpec> outputs{{.shape = {1}, .type = Type::int32, .name = "count"},
                                        {.shape = {1, params.max_boxes, 6}, .name = "boxes"}};
  return create_decoder(config, outputs, [&](const ops::Labels& labels) {
    const std::optional<ImageSize>& size = config.input.image_size;
    if (params.input_size && size && size != params.input_size) {
      throw_error("input-size is ", params.input_size->width, 'x', params.input_size->height,
                  ", but the geometry meta has ", size->width, 'x', size->height);
    }
    if (size) params.input_size = size;
    if (const auto manifest = config.settings[property::model]; manifest && !params.input_size)
      params.input_size = manifest->find_image_size();
    model::apply_metadata(config.input.model.metadata, params);
    params.labels = labels;
    return std::make_unique<BoxdecProcessor>(op::Plan(std::move(params)), heads);
  });
}

}  // namespace

bool register_factory(GstPlugin* plugin) {
  return register_decoder<properties>(
      plugin,
      {"boxdec", "Box decoder", "Decodes a detector's heads into boxes, keypoints and masks"},
      create_processor);
}

}  // namespace tessera::gst::boxdec
