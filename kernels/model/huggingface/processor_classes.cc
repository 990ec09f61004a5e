#include "tessera/model/huggingface/processor_classes.h"

#include <algorithm>

namespace tessera::model::huggingface {
namespace {

using Family = ProcessorClass::Family;
using enum ProcessorClass::SideMeaning;

constexpr Statistics centered_statistics{{0.5, 0.5, 0.5}, {0.5, 0.5, 0.5}};
constexpr Statistics clip_statistics{{0.48145466, 0.4578275, 0.40821073},
                                     {0.26862954, 0.26130258, 0.27577711}};
constexpr Interpolation pillow_bilinear = Interpolation::antialias;
constexpr Interpolation pillow_bicubic = Interpolation::antialias_bicubic;
constexpr std::nullopt_t no_step = std::nullopt;

constexpr ProcessorClass make_detr_class(std::string_view name, std::string_view model_types,
                                         Family family = Family::detr) {
  return {name,          model_types, family, pillow_bilinear, imagenet_statistics, 800,
          shortest_edge, no_step,     true};
}

constexpr std::array processor_classes{
    ProcessorClass{"Beit", "beit", Family::plain, pillow_bicubic, centered_statistics, 224, square,
                   false, no_step},
    ProcessorClass{"Bit", "bit dinov2 focalnet hiera", Family::plain, pillow_bicubic,
                   clip_statistics, 224, shortest_edge, true},
    ProcessorClass{"CLIP", "clip", Family::clip, pillow_bicubic, clip_statistics, 224,
                   shortest_edge, true},
    make_detr_class("ConditionalDetr", "conditional_detr"),
    ProcessorClass{"ConvNext", "convnext convnextv2 cvt regnet resnet", Family::convnext,
                   pillow_bicubic, centered_statistics, 384, shortest_edge, false, no_step},
    make_detr_class("DeformableDetr", "deformable_detr"),
    ProcessorClass{"DeiT", "deit", Family::plain, pillow_bicubic, centered_statistics, 256, square,
                   true},
    make_detr_class("Detr", "detr table-transformer"),
    ProcessorClass{"MobileNetV1", "mobilenet_v1", Family::plain, pillow_bilinear,
                   centered_statistics, 256, shortest_edge, true},
    ProcessorClass{"MobileNetV2", "mobilenet_v2", Family::plain, pillow_bilinear,
                   centered_statistics, 256, shortest_edge, true, no_step},
    ProcessorClass{"RTDetr", "rt_detr deimv2", Family::rt_detr, pillow_bilinear,
                   imagenet_statistics, 640, square_only_by_default, no_step, false, false},
    ProcessorClass{"Segformer", "segformer upernet", Family::plain, pillow_bilinear,
                   imagenet_statistics, 512, square, no_step, no_step},
    ProcessorClass{"Siglip", "siglip", Family::plain, pillow_bicubic, centered_statistics, 224,
                   square_only_by_default},
    ProcessorClass{"ViT", "vit dinat ijepa swiftformer swin swinv2 vit_mae vit_msn", Family::plain,
                   pillow_bilinear, centered_statistics, 224},
    make_detr_class("Yolos", "yolos", Family::yolos),
};

[[noreturn]] void reject_processor(const Fields& fields, std::string_view field) {
  std::vector<std::string_view> names;
  names.reserve(processor_classes.size());
  for (const ProcessorClass& entry : processor_classes) names.push_back(entry.name);
  fields.reject(field,
                text::concat("only these processors are supported: ", text::join(names, ", "),
                             "; set the size, filter and normalisation as properties"));
}

}  // namespace

const ProcessorClass* find_named_class(const Fields& config) {
  if (config.has_object("auto_map") && (config.get_object("auto_map").has("AutoImageProcessor") ||
                                        config.get_object("auto_map").has("AutoFeatureExtractor")))
    config.reject("auto_map", "a processor with its own code cannot be reproduced");
  const char* const field =
      config.has("image_processor_type") ? "image_processor_type" : "feature_extractor_type";
  const std::optional<std::string> name = config.read_text(field);
  if (!name) return nullptr;
  for (const ProcessorClass& entry : processor_classes) {
    for (const char* suffix :
         {"ImageProcessor", "ImageProcessorFast", "ImageProcessorPil", "FeatureExtractor"}) {
      if (*name == text::concat(entry.name, suffix)) return &entry;
    }
  }
  reject_processor(config, field);
}

const ProcessorClass& get_default_class(const Fields& model_config) {
  const std::string model_type = model_config.read_text("model_type").value_or("");
  for (const ProcessorClass& entry : processor_classes) {
    if (std::ranges::contains(text::split(entry.model_types, " "), model_type)) return entry;
  }
  reject_processor(model_config, "model_type");
}

}  // namespace tessera::model::huggingface
