#include "tessera/model/huggingface/fields.h"

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "tessera/tensor/limits.h"

namespace tessera::model::huggingface {
namespace {

bool is_in_range(const nlohmann::json& value, double minimum, double maximum) {
  return value.is_number() && value.get<double>() >= minimum && value.get<double>() <= maximum;
}

bool is_side(const nlohmann::json& value) {
  return is_in_range(value, 1, limits::pixels_per_side) &&
         value.get<double>() == std::floor(value.get<double>());
}

std::string quote_value(const nlohmann::json& value) {
  constexpr size_t max_length = 100;
  const std::string dump = value.dump(-1, ' ', /*ensure_ascii=*/true);
  return dump.size() <= max_length ? dump : dump.substr(0, max_length) + "...";
}

}  // namespace

Fields::Fields(const nlohmann::json& object, std::string path)
    : object_(&object), path_(std::move(path)) {
  if (!object.is_object())
    throw_error(path_.empty() ? "it" : path_, " is ", quote_value(object),
                ", but must be an object");
}

const nlohmann::json* Fields::find(std::string_view name) const {
  const auto found = object_->find(std::string(name));
  return found == object_->end() || found->is_null() ? nullptr : &*found;
}

std::string Fields::get_path(std::string_view name) const {
  return text::concat(path_, path_.empty() ? "" : ".", name);
}

void Fields::reject(std::string_view name, std::string_view reason) const {
  const nlohmann::json* value = find(name);
  throw_error(get_path(name), " is ", value != nullptr ? quote_value(*value) : "absent", ", but ",
              reason);
}

bool Fields::has_object(std::string_view name) const {
  return has(name) && find(name)->is_object();
}
bool Fields::has_list(std::string_view name) const { return has(name) && find(name)->is_array(); }

Fields Fields::get_object(std::string_view name) const {
  if (!has(name)) reject(name, "must be an object");
  return Fields(*find(name), get_path(name));
}

size_t Fields::get_field_count() const {
  return std::count_if(object_->begin(), object_->end(),
                       [](const nlohmann::json& value) { return !value.is_null(); });
}

std::optional<bool> Fields::read_flag(std::string_view name) const {
  const nlohmann::json* value = find(name);
  if (value == nullptr) return std::nullopt;
  if (!value->is_boolean()) reject(name, "must be true or false");
  return value->get<bool>();
}

std::optional<std::string> Fields::read_text(std::string_view name) const {
  const nlohmann::json* value = find(name);
  if (value == nullptr) return std::nullopt;
  if (!value->is_string()) reject(name, "must be a string");
  return value->get<std::string>();
}

std::optional<double> Fields::read_real(std::string_view name, double minimum,
                                        double maximum) const {
  const nlohmann::json* value = find(name);
  if (value == nullptr) return std::nullopt;
  if (!is_in_range(*value, minimum, maximum))
    reject(name, text::concat("must be a number from ", minimum, " to ", maximum));
  return value->get<double>();
}

std::optional<int64_t> Fields::read_side(std::string_view name) const {
  const nlohmann::json* value = find(name);
  if (value == nullptr) return std::nullopt;
  if (!is_side(*value))
    reject(name, text::concat("must be an integer from 1 to ", limits::pixels_per_side));
  return value->get<int64_t>();
}

std::optional<std::vector<int64_t>> Fields::read_sides(std::string_view name, size_t count) const {
  const nlohmann::json* value = find(name);
  if (value == nullptr) return std::nullopt;
  if (!value->is_array() || value->size() != count ||
      !std::all_of(value->begin(), value->end(), is_side))
    reject(name, text::concat("must be ", count, " integers from 1 to ", limits::pixels_per_side));
  return value->get<std::vector<int64_t>>();
}

std::vector<double> Fields::read_channel_values(std::string_view name, int64_t channel_count,
                                                double minimum,
                                                std::span<const double> defaults) const {
  constexpr double maximum = 1e9;
  const nlohmann::json* value = find(name);
  if (value == nullptr && std::ssize(defaults) == channel_count)
    return {defaults.begin(), defaults.end()};
  const auto is_valid = [&](const nlohmann::json& entry) {
    return is_in_range(entry, minimum, maximum);
  };
  if (value != nullptr && is_valid(*value)) return {value->get<double>()};
  if (!has_list(name) || (value->size() != 1 && std::ssize(*value) != channel_count) ||
      !std::all_of(value->begin(), value->end(), is_valid)) {
    reject(name, text::concat("must be ", channel_count > 1 ? "1 or 3 numbers" : "1 number",
                              " from ", minimum, " to ", maximum));
  }
  return value->get<std::vector<double>>();
}

}  // namespace tessera::model::huggingface
