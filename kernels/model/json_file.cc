#include "tessera/model/json_file.h"

#include <algorithm>
#include <cerrno>
#include <fstream>
#include <nlohmann/json.hpp>

#include "tessera/tensor/error.h"
#include "tessera/tensor/limits.h"

namespace tessera::model {
namespace {

void check_file_size(uintmax_t bytes, const JsonFileKind& kind) {
  if (bytes > limits::manifest_bytes) {
    throw_error("its ", bytes, " bytes are past the limit of 16 MiB ", kind.name);
  }
}

// The JSON library has no limits of its own, and takes 40 times the size of a file of empty
// objects.
void check_nesting(std::string_view json) {
  constexpr int64_t max_container_count = 1'000'000;
  int64_t containers = 0;
  int64_t depth = 0;
  bool quoted = false;
  for (size_t at = 0; at < json.size(); ++at) {
    const char c = json[at];
    if (c == '\\') ++at;
    if (c == '"') quoted = !quoted;
    if (quoted) continue;
    if (c == ']' || c == '}') --depth;
    if (c != '[' && c != '{') continue;
    if (++containers > max_container_count) {
      throw_error("it is past the limit of ", max_container_count, " lists and objects");
    }
    if (++depth > limits::manifest_depth) {
      throw_error("it is nested past the limit of ", limits::manifest_depth, " levels");
    }
  }
}

}  // namespace

nlohmann::json parse_json(std::string_view json, const JsonFileKind& kind) {
  check_file_size(json.size(), kind);
  check_nesting(json);
  try {
    return nlohmann::json::parse(json);
  } catch (const nlohmann::json::exception& error) {
    // What follows "last read" is the file's own bytes, which may be anything.
    std::string_view reason = error.what();
    reason = reason.substr(0, std::min<size_t>(reason.find("; last read"), 200));
    throw_error("it is not JSON in UTF-8, as ", kind.example,
                " is:", reason.substr(reason.find(']') + 1));
  }
}

std::string read_json_text(const std::filesystem::path& path, const JsonFileKind& kind) {
  std::error_code error;
  const auto status = std::filesystem::status(path, error);
  if (error) throw_error(error.message());
  // Opening a pipe could wait for ever.
  if (!is_regular_file(status)) throw_error("it is not a file; name ", kind.example);
  const uintmax_t size = std::filesystem::file_size(path, error);
  if (error) throw_error(error.message());
  check_file_size(size, kind);
  std::ifstream file(path, std::ios::binary);
  if (!file) throw_error(std::generic_category().message(errno));
  std::string bytes(size, '\0');
  bytes.resize(file.read(bytes.data(), std::ssize(bytes)).gcount());
  return bytes;
}

}  // namespace tessera::model
