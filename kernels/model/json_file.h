// Reads JSON files within the library's limits. Internal to the library.
#pragma once

#include <filesystem>
#include <nlohmann/json_fwd.hpp>
#include <string>

#include "tessera/tensor/error.h"

namespace tessera::model {

/// Runs `action`, and puts `context` before the message of any Error from it.
template <typename Action>
auto with_error_context(std::string_view context, Action&& action) {
  try {
    return action();
  } catch (const Error& error) {
    throw Error(text::concat(context, ": ", error.what()), error.get_location());
  }
}

/// For messages.
struct JsonFileKind {
  /// Such as "a manifest".
  std::string_view name;
  /// Such as "a pack's *_mpk.json".
  std::string_view example;
};

/// These throw an Error that does not name the file.
std::string read_json_text(const std::filesystem::path& path, const JsonFileKind& kind);
nlohmann::json parse_json(std::string_view json, const JsonFileKind& kind);

}  // namespace tessera::model
