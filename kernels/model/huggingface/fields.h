// Typed access to a JSON object, with errors that name the field.
#pragma once

#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <span>
#include <vector>

#include "tessera/tensor/error.h"

namespace tessera::model::huggingface {

/// A field that is null counts as absent, as it does in both libraries. It does not own the object.
class Fields {
 public:
  /// Throws an Error if `object` is not one. `path` is its own name, such as "size".
  explicit Fields(const nlohmann::json& object, std::string path = {});

  bool has(std::string_view name) const { return find(name) != nullptr; }
  bool has_object(std::string_view name) const;
  bool has_list(std::string_view name) const;
  /// The field must be present.
  Fields get_object(std::string_view name) const;
  /// How many fields are not null.
  size_t get_field_count() const;

  std::optional<bool> read_flag(std::string_view name) const;
  std::optional<std::string> read_text(std::string_view name) const;
  std::optional<double> read_real(std::string_view name, double minimum, double maximum) const;
  /// A number of pixels within the limits.
  std::optional<int64_t> read_side(std::string_view name) const;
  /// A list of exactly `count` such numbers.
  std::optional<std::vector<int64_t>> read_sides(std::string_view name, size_t count) const;
  /// One number, or one for each of `channel_count` channels, from `minimum` to 1e9.
  std::vector<double> read_channel_values(std::string_view name, int64_t channel_count,
                                          double minimum, std::span<const double> defaults) const;

  /// Throws an Error: "NAME is VALUE, but " and `reason`.
  [[noreturn]] void reject(std::string_view name, std::string_view reason) const;

 private:
  const nlohmann::json* find(std::string_view name) const;
  std::string get_path(std::string_view name) const;

  const nlohmann::json* object_;
  std::string path_;
};

}  // namespace tessera::model::huggingface
