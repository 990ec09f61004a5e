#include "elements/model_setup.h"

#include <utility>

#include "core/structure.h"

namespace tessera::gst {
namespace {

std::vector<int64_t> parse_model_shape(std::string_view shape) {
  std::vector<int64_t> extents;
  for (const std::string_view extent : text::split(shape, "x"))
    extents.push_back(extent == "?" ? 0 : text::parse_integer(extent, "the model's shape"));
  return extents;
}

}  // namespace

ModelFiles find_model_files(const std::string& model) {
  const std::filesystem::path path = model;
  std::error_code ignored;
  if (!is_directory(path, ignored))
    return text::lower(model).ends_with(".json") ? ModelFiles{.manifest = model}
                                                 : ModelFiles{model};
  const auto has_file = [&](const char* name) { return exists(path / name, ignored); };
  ModelFiles files{path / (!has_file("model.onnx") && has_file("onnx/model.onnx")
                               ? "onnx/model.onnx"
                               : "model.onnx")};
  if (has_file("preprocessor_config.json") || has_file("processor_config.json") ||
      has_file("config.json"))
    files.config = model;
  // timm's config.json seldom has labels.
  if (capture_error([&] { return model::load_labels(path); })) files.labels = model;
  return files;
}

LoadedModel::LoadedModel(GstElement* ortinfer) {
  Owned<char> input_shape;
  Owned<char> output_shapes;
  Owned<GstStructure> fields;
  g_object_get(ortinfer, "input-shape", static_cast<char**>(std::out_ptr(input_shape)), nullptr);
  g_object_get(ortinfer, "output-shapes", static_cast<char**>(std::out_ptr(output_shapes)),
               nullptr);
  g_object_get(ortinfer, "metadata", static_cast<GstStructure**>(std::out_ptr(fields)), nullptr);
  if (!input_shape || !output_shapes) throw_error("ortinfer has not loaded its model");
  input = parse_model_shape(input_shape.get());
  for (const std::string_view shape : text::split(output_shapes.get(), ","))
    outputs.push_back(parse_model_shape(shape));
  description =
      text::concat("the model takes ", input_shape.get(), " and gives ", output_shapes.get());
  for (const char* key : {"task", "imgsz"}) {
    if (const auto value = fields ? get_field_text(fields.get(), key) : std::nullopt)
      metadata[key] = *value;
  }
}

std::string LoadedModel::get_stated_task() const {
  return metadata.contains("task") ? metadata.at("task") : "";
}

std::optional<ImageSize> LoadedModel::find_dynamic_size() const {
  if (input.size() != 4 || input[2] != 0 || !metadata.contains("imgsz")) return std::nullopt;
  const std::vector<int64_t> sides =
      text::parse_integers(metadata.at("imgsz"), "the model's imgsz");
  return sides.size() == 2 ? std::optional(ImageSize{sides[1], sides[0]}) : std::nullopt;
}

void LoadedModel::check_task(ModelTask task) const {
  if (input.size() < 3)
    throw_element_error(GST_STREAM_ERROR_WRONG_TYPE, description, ", so its input is no image");
  const auto count_axes = [](const std::vector<int64_t>& shape) {
    return std::ranges::count_if(std::span(shape).subspan(shape.size() > 1 ? 1 : 0),
                                 [](int64_t extent) { return extent != 1; });
  };
  const std::string stated = get_stated_task();
  const bool has_one_output = outputs.size() == 1 && !outputs[0].empty();
  const bool has_no_vector =
      std::ranges::all_of(outputs, [&](const auto& shape) { return count_axes(shape) > 1; });
  std::optional<ModelTask> actual;
  if (task == ModelTask::classify && has_no_vector) actual = ModelTask::detect;
  if (has_one_output && outputs[0].size() == 4 && count_axes(outputs[0]) == 3)
    actual = ModelTask::segment;
  if (has_one_output && outputs[0].size() != 3 && count_axes(outputs[0]) <= 1)
    actual = ModelTask::classify;
  // Ultralytics' task "segment" gives a mask for each box.
  if (stated == "detect" || stated == "pose" || stated == "segment") actual = ModelTask::detect;
  if (actual.value_or(task) == task) return;
  constexpr std::array names{"detect", "classify", "segment"};
  throw_element_error(GST_STREAM_ERROR_WRONG_TYPE, description,
                      stated.empty() ? "" : " for the task ", stated, ", so it needs ",
                      names[std::to_underlying(*actual)], " rather than ",
                      names[std::to_underlying(task)]);
}

}  // namespace tessera::gst
