#include "tessera/model/labels.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "tessera/model/json_file.h"

namespace tessera::model {
namespace {

constexpr JsonFileKind labels_kind{"a labels file", "a model's config.json"};
constexpr int64_t max_label_count = 1 << 20;

void set_label(std::vector<std::string>& labels, int64_t index, std::string name) {
  if (index < 0 || index >= max_label_count)
    throw_error("class ", index, " is outside the limits of 0 to ", max_label_count - 1);
  if (index >= std::ssize(labels)) labels.resize(index + 1);
  labels[index] = std::move(name);
}

/// A list of names, or an object from class numbers to names.
std::vector<std::string> read_json_labels(const nlohmann::json& names) {
  std::vector<std::string> labels;
  if (!names.is_structured()) throw_error("its labels are not a list or an object");
  for (const auto& [key, name] : names.items()) {
    if (!name.is_string()) throw_error("the label of class '", key, "' is not text");
    set_label(labels, text::parse_integer(key, "class"), name);
  }
  return labels;
}

/// Rewrites a Python literal of numbers, strings, lists and dictionaries as JSON.
std::string convert_python_literal(std::string_view literal) {
  std::string json;
  char quote = 0;
  for (size_t index = 0; index < literal.size(); ++index) {
    const char c = literal[index];
    const size_t digits_end = quote == 0 ? literal.find_first_not_of("0123456789", index) : index;
    if (digits_end > index && digits_end < literal.size()) {
      // JSON's keys are strings, so every number becomes one.
      json += text::concat('"', literal.substr(index, digits_end - index), '"');
      index = digits_end - 1;
    } else if (quote == 0 ? c == '\'' || c == '"' : c == quote) {
      quote = quote == 0 ? c : '\0';
      json += '"';
    } else if (c == '\\' && index + 1 < literal.size()) {
      const char escaped = literal[++index];
      json += escaped == '\'' ? "'" : escaped == 'x' ? "\\u00" : text::concat(c, escaped);
    } else {
      json += c == '"' ? "\\\"" : std::string(1, c);
    }
  }
  return json;
}

std::vector<int64_t> read_metadata_integers(const Metadata& metadata, std::string_view key) {
  const auto entry = metadata.find(key);
  if (entry == metadata.end()) return {};
  return text::parse_integers(entry->second, text::concat("the model's ", key));
}

}  // namespace

std::vector<std::string> parse_labels(std::string_view contents) {
  std::vector<std::string> labels;
  const std::string_view trimmed = text::trim(contents);
  const auto starts_with = [&](char bracket, std::string_view next_characters) {
    return trimmed.starts_with(bracket) &&
           text::trim(trimmed.substr(1)).find_first_of(next_characters) == 0;
  };
  if (starts_with('[', "\"'") || starts_with('{', "0123456789")) {
    labels = read_json_labels(parse_json(convert_python_literal(trimmed), labels_kind));
  } else if (trimmed.starts_with('{') || trimmed.contains("\"id2label\"") ||
             trimmed.contains("\"label_names\"")) {
    const nlohmann::json config = parse_json(contents, labels_kind);
    const auto keys = {"id2label", "label_names"};
    const auto key = std::ranges::find_if(keys, [&](auto name) { return config.contains(name); });
    if (key == keys.end()) throw_error("it has neither id2label nor label_names");
    labels = read_json_labels(config[*key]);
  } else {
    if (contents.contains('\0')) throw_error("it is not text in UTF-8; save it in that encoding");
    // An empty line between two names is a class with no name.
    const char separator = contents.contains('\n') ? '\n' : '\r';
    const std::vector<std::string_view> lines = text::split(trimmed, {&separator, 1});
    for (const std::string_view line : lines)
      set_label(labels, std::ssize(labels), std::string(line));
    try {
      nlohmann::json(labels).dump();
    } catch (const nlohmann::json::exception&) {
      throw_error("it is not text in UTF-8; save it in that encoding");
    }
  }
  if (labels.empty()) throw_error("it has no labels");
  return labels;
}

std::vector<std::string> load_labels(const std::filesystem::path& path) {
  std::error_code ignored;
  const std::filesystem::path file = is_directory(path, ignored) ? path / "config.json" : path;
  return with_error_context(text::concat("labels '", file.string(), "'"),
                            [&] { return parse_labels(read_json_text(file, labels_kind)); });
}

std::vector<std::string> read_metadata_labels(const Metadata& metadata) {
  const auto names = metadata.find("names");
  if (names == metadata.end()) return {};
  return with_error_context("the model's names; set labels instead", [&] {
    return read_json_labels(parse_json(convert_python_literal(names->second), labels_kind));
  });
}

void apply_metadata(const Metadata& metadata, ops::boxdec::Params& params) {
  const auto task = metadata.find("task");
  if (task == metadata.end()) return;
  if (task->second == "classify" || task->second == "obb")
    throw_error("the model's task is '", task->second,
                "'; boxdec decodes detect, pose and segment");
  if (params.format.empty()) {
    const auto has_text = [&](std::string_view key, std::string_view text) {
      const auto entry = metadata.find(key);
      return entry != metadata.end() && entry->second.contains(text);
    };
    params.format =
        has_text("end2end", "True") || has_text("args", "'nms': True") ? "end-to-end" : "yolov8";
  }
  if (const auto shape = read_metadata_integers(metadata, "kpt_shape");
      shape.size() == 2 && params.keypoints == 0) {
    params.keypoints = shape[0];
    params.keypoint_size = shape[1];
  }
  if (const auto size = read_metadata_integers(metadata, "imgsz");
      size.size() == 2 && !params.input_size)
    params.input_size = {size[1], size[0]};
}

}  // namespace tessera::model
