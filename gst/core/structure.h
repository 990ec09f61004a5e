// GstStructure's fields, in C++.
#pragma once

#include <algorithm>
#include <optional>
#include <string>
#include <vector>

#include "core/owned.h"

namespace tessera::gst {

/// A fixed field as text, whatever its type. Nothing for one that is missing, a list or a range.
std::optional<std::string> get_field_text(const GstStructure* structure, const char* field);

/// As one would type it in a launch line, for messages.
std::string describe(const GstStructure* structure);

/// A constant of this type saves a hash table lookup under a global lock at each use of the name.
struct FieldName {
  FieldName(const char* name) noexcept : quark(g_quark_from_string(name)) {}

  GQuark quark;
};

template <typename T>
constexpr GType get_number_type() {
  return std::is_floating_point_v<T>   ? G_TYPE_DOUBLE
         : std::is_same_v<T, uint64_t> ? G_TYPE_UINT64
                                       : G_TYPE_INT;
}

/// Returns false unless `value` exists and has the type of `number`.
template <typename T>
bool read_number(const GValue* value, T& number) {
  if (value == nullptr || G_VALUE_TYPE(value) != get_number_type<T>()) return false;
  if constexpr (std::is_floating_point_v<T>) {
    number = static_cast<T>(g_value_get_double(value));
  } else if constexpr (std::is_same_v<T, uint64_t>) {
    number = g_value_get_uint64(value);
  } else {
    number = g_value_get_int(value);
  }
  return true;
}

/// The reverse. `value` must belong to the caller, or to a structure that the caller may modify.
template <typename T>
bool overwrite_number(const GValue* value, T number) {
  if (value == nullptr || G_VALUE_TYPE(value) != get_number_type<T>()) return false;
  if constexpr (std::is_floating_point_v<T>) {
    g_value_set_double(const_cast<GValue*>(value), number);
  } else if constexpr (std::is_same_v<T, uint64_t>) {
    g_value_set_uint64(const_cast<GValue*>(value), number);
  } else {
    g_value_set_int(const_cast<GValue*>(value), number);
  }
  return true;
}

/// An int, a uint64 or a double.
template <typename T>
GValue make_number_value(T number) {
  // These types have no initialiser to call, and g_value_init() would take longer than the rest.
  GValue value{get_number_type<T>(), {}};
  overwrite_number(&value, number);
  return value;
}

/// Leaves `number` unchanged, and returns false, unless `field` has its type.
template <typename T>
bool get_number(const GstStructure* structure, FieldName field, T& number) {
  return read_number(gst_structure_id_get_value(structure, field.quark), number);
}

template <typename T>
void set_number(GstStructure* structure, FieldName field, T number) {
  if (overwrite_number(gst_structure_id_get_value(structure, field.quark), number)) return;
  GValue value = make_number_value(number);
  gst_structure_id_take_value(structure, field.quark, &value);
}

/// Sets `field` to a GstValueArray of ints, uint64s or doubles. It allocates nothing if `field` has
/// as many of them already.
template <typename Range>
void set_array(GstStructure* structure, FieldName field, const Range& numbers) {
  if (const GValue* current = gst_structure_id_get_value(structure, field.quark);
      current != nullptr && GST_VALUE_HOLDS_ARRAY(current) &&
      gst_value_array_get_size(current) == std::size(numbers)) {
    guint index = 0;
    const auto overwrite = [&](auto number) {
      return overwrite_number(gst_value_array_get_value(current, index++), number);
    };
    if (std::ranges::all_of(numbers, overwrite)) return;
  }
  GValue array = G_VALUE_INIT;
  gst_value_array_init(&array, std::size(numbers));
  for (const auto number : numbers) {
    GValue value = make_number_value(number);
    gst_value_array_append_and_take_value(&array, &value);
  }
  gst_structure_id_take_value(structure, field.quark, &array);
}

/// The reverse. `numbers` is left empty unless the field is an array of their type.
template <typename T>
void get_array(const GstStructure* structure, FieldName field, std::vector<T>& numbers) {
  const GValue* array = gst_structure_id_get_value(structure, field.quark);
  if (array == nullptr || !GST_VALUE_HOLDS_ARRAY(array)) return numbers.clear();
  numbers.resize(gst_value_array_get_size(array));
  for (guint index = 0; T& number : numbers) {
    if (!read_number(gst_value_array_get_value(array, index++), number)) return numbers.clear();
  }
}

}  // namespace tessera::gst
