#include "core/property.h"

#include <gst/gst.h>

#include <algorithm>
#include <limits>
#include <utility>

namespace tessera::gst {
namespace {

template <typename T, typename Stored>
Property<T> make_plain_property(const char* name, std::string blurb, Stored unset_value) {
  return {{name, std::move(blurb), unset_value},
          [](const PropertyInfo::Value& value) { return std::get<Stored>(value); }};
}

template <typename T>
Property<std::vector<T>> make_list_property(const char* name, std::string blurb,
                                            std::vector<T> (*parse)(std::string_view,
                                                                    std::string_view, char)) {
  return make_parsed_property(name, std::move(blurb), [=](std::string_view text) {
    std::vector<T> values = parse(text, name, ',');
    if (values.empty()) throw_error(name, ": '", text, "' has no values");
    return values;
  });
}

const char* null_if_empty(const std::string& text) { return text.empty() ? nullptr : text.c_str(); }

}  // namespace

GParamSpec* PropertyInfo::make_param_spec() const {
  // Only lax validation lets a NaN through, to be rejected by name.
  const auto flags = static_cast<GParamFlags>(int{G_PARAM_READWRITE} | G_PARAM_LAX_VALIDATION |
                                              GST_PARAM_MUTABLE_PLAYING);
  constexpr double infinity = std::numeric_limits<double>::infinity();
  if (const auto* flag = std::get_if<bool>(&unset_value)) {
    return g_param_spec_boolean(name, name, blurb.c_str(), *flag, flags);
  }
  if (const auto* integer = std::get_if<int>(&unset_value)) {
    if (get_enum_type != nullptr) {
      return g_param_spec_enum(name, name, blurb.c_str(), get_enum_type(), *integer, flags);
    }
    return g_param_spec_int(name, name, blurb.c_str(), G_MININT, G_MAXINT, *integer, flags);
  }
  if (const auto* real = std::get_if<double>(&unset_value)) {
    return g_param_spec_double(name, name, blurb.c_str(), -infinity, infinity, *real, flags);
  }
  return g_param_spec_string(name, name, blurb.c_str(),
                             null_if_empty(std::get<std::string>(unset_value)), flags);
}

Property<bool> make_bool_property(const char* name, std::string blurb, bool unset_value) {
  return make_plain_property<bool>(name, std::move(blurb), unset_value);
}

Property<int64_t> make_integer_property(const char* name, std::string blurb, int unset_value) {
  return make_plain_property<int64_t>(name, std::move(blurb), unset_value);
}

Property<int> make_count_property(const char* name, std::string blurb, int unset_value) {
  return {{name, std::move(blurb), unset_value}, [name](const PropertyInfo::Value& value) {
            const int count = std::get<int>(value);
            if (count < 0) throw_error(name, " is ", count, ", but must be 0 or more");
            return count;
          }};
}

Property<double> make_real_property(const char* name, std::string blurb, double unset_value) {
  return make_plain_property<double>(name, std::move(blurb), unset_value);
}

Property<std::string> make_text_property(const char* name, std::string blurb) {
  return make_parsed_property(name, std::move(blurb), [](const std::string& text) { return text; });
}

Property<std::vector<double>> make_reals_property(const char* name, std::string blurb) {
  return make_list_property(name, std::move(blurb), text::parse_reals);
}

Property<std::vector<int64_t>> make_integers_property(const char* name, std::string blurb) {
  return make_list_property(name, std::move(blurb), text::parse_integers);
}

const std::string& get_text(const PropertyInfo::Value& value, const char* name) {
  const auto& text = std::get<std::string>(value);
  if (text::trim(text).empty()) throw_error(name, " is empty; give it a value, or leave it unset");
  return text;
}

size_t find_choice(std::string_view text, const std::vector<std::string_view>& choices,
                   const char* name) {
  const auto found = std::ranges::find(choices, text::lower(text::trim(text)));
  if (found == choices.end()) {
    throw_error("unknown ", name, " '", text, "'; use ", text::join(choices, ", "));
  }
  return found - choices.begin();
}

void write_value(const PropertyInfo::Value& value, GValue* destination) {
  if (const auto* flag = std::get_if<bool>(&value)) {
    g_value_set_boolean(destination, *flag);
  } else if (G_VALUE_HOLDS_ENUM(destination)) {
    g_value_set_enum(destination, std::get<int>(value));
  } else if (const auto* integer = std::get_if<int>(&value)) {
    g_value_set_int(destination, *integer);
  } else if (const auto* real = std::get_if<double>(&value)) {
    g_value_set_double(destination, *real);
  } else {
    g_value_set_string(destination, null_if_empty(std::get<std::string>(value)));
  }
}

void PropertyStore::set(const PropertyInfo& property, const GValue* value) {
  const std::lock_guard lock(mutex_);
  std::optional<PropertyInfo::Value> stored;
  if (G_VALUE_HOLDS_BOOLEAN(value)) {
    stored = g_value_get_boolean(value) != FALSE;
  } else if (G_VALUE_HOLDS_INT(value)) {
    stored = g_value_get_int(value);
  } else if (G_VALUE_HOLDS_ENUM(value)) {
    stored = g_value_get_enum(value);
  } else if (G_VALUE_HOLDS_DOUBLE(value)) {
    stored = g_value_get_double(value);
  } else if (const char* text = g_value_get_string(value)) {
    stored = std::string(text);
  }
  // An unset text shows as NULL. An empty one is kept, and get_text() rejects it.
  if (stored && (stored != property.unset_value || stored == PropertyInfo::Value(std::string()))) {
    staged_.entries_[property.name] = std::make_shared<Settings::Entry>(std::move(*stored));
  } else {
    staged_.entries_.erase(property.name);
  }
  changed_ = true;
}

void PropertyStore::get(const PropertyInfo& property, GValue* value) const {
  const std::lock_guard lock(mutex_);
  const auto& stored =
      staged_.has(property) ? staged_.entries_.at(property.name)->value : property.unset_value;
  write_value(stored, value);
}

bool PropertyStore::publish() {
  const std::lock_guard lock(mutex_);
  if (changed_) published_ = staged_;
  return std::exchange(changed_, false);
}

Settings PropertyStore::get_published() const {
  const std::lock_guard lock(mutex_);
  return published_;
}

void PropertyStore::clear_conversions() {
  for (const auto& [name, entry] : get_published().entries_) {
    const std::lock_guard lock(entry->mutex);
    entry->converted.reset();
  }
}

}  // namespace tessera::gst
