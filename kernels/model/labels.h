// Where labels and decoder settings come from: files, and the metadata in a model.
#pragma once

#include <filesystem>
#include <map>

#include "tessera/ops/boxdec.h"

namespace tessera::model {

/// Reads a text file with one name a line, a list or dictionary of names as Python prints it, a
/// Hugging Face or timm config.json, or the directory of one. Throws an Error that names the file.
TESSERA_API std::vector<std::string> load_labels(const std::filesystem::path& path);
/// The same for the contents of a file.
TESSERA_API std::vector<std::string> parse_labels(std::string_view contents);

/// The key-value metadata of an ONNX model.
using Metadata = std::map<std::string, std::string, std::less<>>;

/// From Ultralytics' `names`. Empty if there is no such key; throws an Error if it is malformed.
TESSERA_API std::vector<std::string> read_metadata_labels(const Metadata& metadata);
/// Sets the format, keypoints and input size that `params` leaves unset, from Ultralytics' keys.
TESSERA_API void apply_metadata(const Metadata& metadata, ops::boxdec::Params& params);

}  // namespace tessera::model
