#pragma once

#include <source_location>
#include <stdexcept>

#include "tessera/tensor/text.h"

namespace tessera {

/// A setting, description, file or argument that cannot be used. what() names the cause and the
/// value.
class TESSERA_API Error : public std::runtime_error {
 public:
  explicit Error(const std::string& message,
                 std::source_location location = std::source_location::current())
      : std::runtime_error(message), location_(location) {}

  /// Of the check that failed.
  const std::source_location& get_location() const noexcept { return location_; }

 private:
  std::source_location location_;
};

/// The first part of a message, and the source location of the call that it is passed to.
struct LocatedText {
  template <typename T>
  LocatedText(const T& value, std::source_location where = std::source_location::current())
      : text(text::concat(value)), location(where) {}

  std::string text;
  std::source_location location;
};

/// Throws an Error whose message is the concatenation of the arguments.
template <typename... Parts>
[[noreturn]] void throw_error(const LocatedText& first, const Parts&... rest) {
  throw Error(text::concat(first.text, rest...), first.location);
}

}  // namespace tessera
