// Properties, declared as constants and read with their types:
//
//   const auto bins = make_integer_property("bins", "How many bins", 256);
//   settings.read(bins, params.bins);
#pragma once

#include <glib-object.h>

#include <any>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "tessera/tensor/error.h"

namespace tessera::gst {

struct PropertyInfo {
  using Value = std::variant<bool, int, double, std::string>;

  const char* name;
  std::string blurb;
  /// Gives the type, and what reading shows while the property is unset. Setting this value unsets
  /// the property, so writing back what was read changes nothing. Plans never see it.
  Value unset_value;
  /// For a GEnum, whose value is stored as an int.
  GType (*get_enum_type)() = nullptr;

  /// It admits every value of the type: GLib would skip a bad one with only a warning.
  GParamSpec* make_param_spec() const;
};

template <typename T>
struct Property : PropertyInfo {
  /// Throws an Error that names the property and the value.
  std::function<T(const Value&)> convert;
};

Property<bool> make_bool_property(const char* name, std::string blurb, bool unset_value = false);
Property<int64_t> make_integer_property(const char* name, std::string blurb, int unset_value = 0);
/// An integer that must not be negative.
Property<int> make_count_property(const char* name, std::string blurb, int unset_value);
Property<double> make_real_property(const char* name, std::string blurb, double unset_value = 0);
/// Kept as it was typed.
Property<std::string> make_text_property(const char* name, std::string blurb);
/// Comma-separated.
Property<std::vector<double>> make_reals_property(const char* name, std::string blurb);
Property<std::vector<int64_t>> make_integers_property(const char* name, std::string blurb);

/// Throws an Error for blank text, which is usually an unset shell variable.
const std::string& get_text(const PropertyInfo::Value& value, const char* name);
size_t find_choice(std::string_view text, const std::vector<std::string_view>& choices,
                   const char* name);

/// Text that `parse` reads.
template <typename Parse, typename T = std::invoke_result_t<Parse, const std::string&>>
Property<T> make_parsed_property(const char* name, std::string blurb, const Parse& parse,
                                 std::string unset_value = {}) {
  return {{name, std::move(blurb), std::move(unset_value)},
          [name, parse = auto(parse)](const PropertyInfo::Value& value) {
            return parse(get_text(value, name));
          }};
}

/// `choices` name the values of Enum in order, and `unset_value` is the default. It is text, since
/// a GEnum is case-sensitive and gst_util_set_object_arg() ignores a mistyped one.
template <typename Enum>
Property<Enum> make_choice_property(const char* name, std::string blurb,
                                    const std::vector<std::string_view>& choices,
                                    std::string unset_value) {
  return make_parsed_property(
      name, std::move(blurb),
      [=](std::string_view text) { return static_cast<Enum>(find_choice(text, choices, name)); },
      std::move(unset_value));
}

/// `destination` must be initialised to the type of `value`.
void write_value(const PropertyInfo::Value& value, GValue* destination);

using PropertyList = std::vector<PropertyInfo>;

/// The properties that have been set, at one moment.
class Settings {
 public:
  bool has(const PropertyInfo& property) const { return entries_.contains(property.name); }

  /// A value is converted once each time that it is set, so a property may load a file.
  template <typename T>
  std::optional<T> operator[](const Property<T>& property) const {
    if (!has(property)) return std::nullopt;
    Entry& entry = *entries_.at(property.name);
    const std::lock_guard lock(entry.mutex);
    if (!entry.converted.has_value()) entry.converted = property.convert(entry.value);
    return std::any_cast<T>(entry.converted);
  }

  /// As it was set, with no conversion.
  std::optional<PropertyInfo::Value> get_value(const PropertyInfo& property) const {
    return has(property) ? std::optional(entries_.at(property.name)->value) : std::nullopt;
  }

  /// Leaves `field` unchanged if the property is unset.
  template <typename T, typename Field>
  void read(const Property<T>& property, Field& field) const {
    // NOLINTNEXTLINE(bugprone-optional-value-conversion): only some fields are optional.
    if (std::optional<T> value = (*this)[property]) field = std::move(*value);
  }

 private:
  friend class PropertyStore;

  struct Entry {
    PropertyInfo::Value value;
    std::mutex mutex = {};
    std::any converted = {};
  };
  std::map<std::string_view, std::shared_ptr<Entry>> entries_;
};

/// Properties that are each bound to a field of `Params`.
template <typename Params>
class PropertyGroup {
 public:
  struct Binding {
    template <typename Field, typename T>
    Binding(Field Params::* field, const Property<T>& property)
        : info(property), read([=](const Settings& settings, Params& params) {
            settings.read(property, params.*field);
          }) {}

    PropertyInfo info;
    std::function<void(const Settings&, Params&)> read;
  };

  PropertyGroup(std::initializer_list<Binding> bindings) : bindings_(bindings) {}

  /// Returns `params`, with the fields whose properties are set.
  Params read(const Settings& settings, Params params) const {
    for (const Binding& binding : bindings_) binding.read(settings, params);
    return params;
  }

  PropertyList append_to(PropertyList list) const {
    for (const Binding& binding : bindings_) list.push_back(binding.info);
    return list;
  }

 private:
  std::vector<Binding> bindings_;
};

/// An element's properties, for any thread. What is set takes effect at publish(), so that no
/// frame sees half of one g_object_set().
class PropertyStore {
 public:
  /// A null string, or the value that an unset property shows, unsets the property.
  void set(const PropertyInfo& property, const GValue* value);
  void get(const PropertyInfo& property, GValue* value) const;
  /// Returns whether anything changed.
  bool publish();
  Settings get_published() const;
  /// Makes each property convert its value again, and so read any file again.
  void clear_conversions();

 private:
  mutable std::mutex mutex_;
  Settings staged_;
  Settings published_;
  bool changed_ = false;
};

}  // namespace tessera::gst
