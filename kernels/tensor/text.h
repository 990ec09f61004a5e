// Reading and writing settings as text, the same way in every locale.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "tessera/tensor/export.h"

namespace tessera::text {

/// Without surrounding white space or a byte-order mark.
TESSERA_API std::string_view trim(std::string_view text);
TESSERA_API std::string lower(std::string_view text);
/// The trimmed fields between any of `separators`; none for blank text.
TESSERA_API std::vector<std::string_view> split(std::string_view text, std::string_view separators);

/// These throw an Error that names `what` and the text.
TESSERA_API double parse_real(std::string_view text, std::string_view what);
TESSERA_API int64_t parse_integer(std::string_view text, std::string_view what);
/// Lists may stand in brackets, as Python prints them.
TESSERA_API std::vector<double> parse_reals(std::string_view text, std::string_view what,
                                            char separator = ',');
TESSERA_API std::vector<int64_t> parse_integers(std::string_view text, std::string_view what,
                                                char separator = ',');

/// The shortest text that reads back as the same number.
TESSERA_API std::string to_string(float value);
TESSERA_API std::string to_string(double value);

template <typename T>
std::string to_string(const T& value) {
  if constexpr (std::is_same_v<T, char>) {
    return std::string(1, value);
  } else if constexpr (std::is_integral_v<T>) {
    return std::to_string(value);
  } else if constexpr (requires { value.to_string(); }) {
    return value.to_string();
  } else if constexpr (std::is_enum_v<T>) {
    return std::string(name_of(value));
  } else {
    return std::string(value);
  }
}

/// Out of line, so that each call of concat() compiles to little code.
TESSERA_API std::string concat_views(std::initializer_list<std::string_view> parts);

template <typename... Parts>
std::string concat(const Parts&... parts) {
  const auto to_text = []<typename T>(const T& part) {
    if constexpr (std::is_convertible_v<const T&, std::string_view>) {
      return std::string_view(part);
    } else {
      return to_string(part);
    }
  };
  return concat_views({to_text(parts)...});
}

template <typename Range>
std::string join(const Range& values, std::string_view separator) {
  std::string joined;
  std::string_view before;
  for (const auto& value : values) {
    joined.append(before).append(to_string(value));
    before = separator;
  }
  return joined;
}

}  // namespace tessera::text
