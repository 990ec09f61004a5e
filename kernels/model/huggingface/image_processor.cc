// Finds the files of a model's directory, and applies what they say to preproc's Params.
#include "tessera/model/image_processor.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "tessera/model/huggingface/processor_classes.h"
#include "tessera/model/json_file.h"
#include "tessera/tensor/compare.h"

namespace tessera::model {
namespace {

using huggingface::Fields;
using huggingface::Preprocessing;
using Path = std::filesystem::path;

constexpr JsonFileKind config_kind{"a config", "a model's preprocessor_config.json"};

std::string make_config_label(std::string_view name) { return text::concat("config '", name, "'"); }

bool has_file(const Path& path) {
  std::error_code ignored;
  return exists(path, ignored);
}

/// Returns read(fields), and names the file in any Error.
template <typename Read>
auto read_config_file(const Path& path, const Read& read) {
  return with_error_context(make_config_label(path.string()), [&] {
    const nlohmann::json document = parse_json(read_json_text(path, config_kind), config_kind);
    return read(Fields(document));
  });
}

/// Nothing if `root` does not describe an image processor. `model_config` is the config.json to
/// read if `root` names no processor; empty if there is none.
std::optional<Preprocessing> read_preprocessing(const Fields& root, const Path& model_config,
                                                bool is_required) {
  if (auto timm = huggingface::read_timm_config(root)) return timm;
  const bool is_nested = root.has("image_processor");
  if (!is_nested && !is_required) return std::nullopt;
  const Fields config = is_nested ? root.get_object("image_processor") : root;
  const huggingface::ProcessorClass* processor = huggingface::find_named_class(config);
  if (processor == nullptr) {
    if (!has_file(model_config))
      config.reject("image_processor_type", "there is no config.json beside it to give model_type");
    processor = read_config_file(
        model_config, [](const Fields& fields) { return &huggingface::get_default_class(fields); });
  }
  return huggingface::read_transformers_config(config, *processor);
}

std::optional<Preprocessing> load_file(const Path& path) {
  // These two files may hold only other settings.
  const bool is_required =
      path.filename() != "config.json" && path.filename() != "processor_config.json";
  return read_config_file(path, [&](const Fields& root) {
    return read_preprocessing(root, path.parent_path() / "config.json", is_required);
  });
}

Preprocessing load_preprocessing(const Path& path) {
  std::error_code ignored;
  const bool names_directory = is_directory(path, ignored);
  if (!names_directory) {
    if (auto result = load_file(path)) return *result;
  }
  // In the order of precedence that transformers has.
  const Path directory = names_directory ? path : path.parent_path();
  for (const char* name : {"processor_config.json", "preprocessor_config.json", "config.json"}) {
    if (!has_file(directory / name)) continue;
    if (auto result = load_file(directory / name)) return *result;
  }
  throw_error(make_config_label(path.string()),
              ": its directory has no preprocessor_config.json, and no config.json with timm's "
              "pretrained_cfg");
}

[[noreturn]] void reject_setting(std::string_view property, std::string_view value,
                                 std::string_view expected) {
  throw_error(property, '=', value, " contradicts it, which gives ", expected);
}

/// `field` is empty if its property is unset. An empty `values` stands for `identity`.
void set_channel_values(std::vector<double>& field, std::vector<double> values, double identity,
                        std::string_view property) {
  if (!field.empty() && values.empty()) values = {identity};
  if (!field.empty() && find_channel_mismatch(field, values))
    reject_setting(property, text::join(field, ","), text::join(values, ","));
  field = std::move(values);
}

template <typename T>
void set_scalar(std::optional<T>& field, T value, std::string_view property) {
  if (field && *field != value)
    reject_setting(property, text::to_string(*field), text::to_string(value));
  field = value;
}

void apply_preprocessing(Preprocessing source, ops::preproc::Params& params) {
  if (source.channel_count == 1) {
    if (params.channel_order == ChannelOrder::bgr)
      reject_setting("channel-order", "bgr", "1 channel");
    params.channel_order = ChannelOrder::gray;
  } else if (params.channel_order == ChannelOrder::gray) {
    reject_setting("channel-order", "gray", "3 channels");
  } else if (params.channel_order == ChannelOrder::bgr) {
    std::ranges::reverse(source.mean);
    std::ranges::reverse(source.std);
  }
  if (source.output_size) {
    set_scalar(params.width, source.output_size->width, "width");
    set_scalar(params.height, source.output_size->height, "height");
  }
  if (params.interpolation != Interpolation::bilinear &&
      params.interpolation != source.interpolation)
    throw_error("it gives another filter, so interpolation must be unset");
  if (params.border != ops::preproc::default_border)
    throw_error("it gives the padding, so border must be unset");
  params.interpolation = source.interpolation;
  params.resize_rule = source.rule;
  set_scalar(params.pixel_max, source.pixel_max, "pixel-max");
  set_channel_values(params.mean, std::move(source.mean), 0, "mean");
  set_channel_values(params.std, std::move(source.std), 1, "std");
  set_channel_values(params.border_color, std::move(source.border_color), 0, "border-color");
}

}  // namespace

ImageProcessorConfig ImageProcessorConfig::load(const std::filesystem::path& path) {
  ImageProcessorConfig config;
  config.label_ = make_config_label(path.string());
  config.preprocessing_ = std::make_shared<const Preprocessing>(load_preprocessing(path));
  return config;
}

ImageProcessorConfig ImageProcessorConfig::parse(std::string_view json, std::string_view name) {
  ImageProcessorConfig config;
  config.label_ = make_config_label(name);
  config.preprocessing_ = with_error_context(config.label_, [&] {
    const nlohmann::json document = parse_json(json, config_kind);
    return std::make_shared<const Preprocessing>(
        read_preprocessing(Fields(document), {}, true).value());
  });
  return config;
}

std::optional<ImageSize> ImageProcessorConfig::get_output_size() const noexcept {
  return preprocessing_->output_size;
}

void ImageProcessorConfig::configure(ops::preproc::Params& params) const {
  with_error_context(label_, [&] { apply_preprocessing(*preprocessing_, params); });
}

}  // namespace tessera::model
