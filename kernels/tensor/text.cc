#include "tessera/tensor/text.h"

#include <array>
#include <charconv>

#include "tessera/tensor/error.h"

namespace tessera::text {
namespace {

template <typename T>
T parse(std::string_view text, std::string_view what, std::string_view expected) {
  std::string_view digits = trim(text);
  if (digits.starts_with('+') && !digits.starts_with("+-")) digits.remove_prefix(1);
  T value{};
  const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), value);
  if (error == std::errc::result_out_of_range) throw_error(what, ": '", text, "' is out of range");
  if (error != std::errc() || end != digits.data() + digits.size()) {
    throw_error(what, ": '", text, "' is not ", expected);
  }
  return value;
}

template <typename T>
std::vector<T> parse_list(std::string_view text, std::string_view what, char separator,
                          T (*parse_one)(std::string_view, std::string_view)) {
  text = trim(text);
  if ((text.starts_with('[') && text.ends_with(']')) ||
      (text.starts_with('(') && text.ends_with(')'))) {
    text = text.substr(1, text.size() - 2);
  }
  std::vector<T> values;
  for (const std::string_view piece : split(text, {&separator, 1})) {
    values.push_back(parse_one(piece, what));
  }
  return values;
}

template <typename T>
std::string shortest(T value) {
  std::array<char, 32> digits{};
  return {digits.data(), std::to_chars(digits.data(), digits.data() + digits.size(), value).ptr};
}

}  // namespace

std::string_view trim(std::string_view text) {
  constexpr std::string_view byte_order_mark = "\xEF\xBB\xBF";
  constexpr std::string_view space = " \t\r\n";
  if (text.starts_with(byte_order_mark)) text.remove_prefix(byte_order_mark.size());
  const size_t first = text.find_first_not_of(space);
  if (first == std::string_view::npos) return text.substr(0, 0);
  return text.substr(first, text.find_last_not_of(space) + 1 - first);
}

std::string lower(std::string_view text) {
  std::string lowered(text);
  for (char& c : lowered) {
    if (c >= 'A' && c <= 'Z') c += 'a' - 'A';
  }
  return lowered;
}

std::vector<std::string_view> split(std::string_view text, std::string_view separators) {
  std::vector<std::string_view> fields;
  if (trim(text).empty()) return fields;
  for (;;) {
    const size_t end = text.find_first_of(separators);
    fields.push_back(trim(text.substr(0, end)));
    if (end == std::string_view::npos) return fields;
    text.remove_prefix(end + 1);
  }
}

double parse_real(std::string_view text, std::string_view what) {
  return parse<double>(text, what, "a number (such as 0.5)");
}

int64_t parse_integer(std::string_view text, std::string_view what) {
  return parse<int64_t>(text, what, "a whole number");
}

std::vector<double> parse_reals(std::string_view text, std::string_view what, char separator) {
  return parse_list(text, what, separator, parse_real);
}

std::vector<int64_t> parse_integers(std::string_view text, std::string_view what, char separator) {
  return parse_list(text, what, separator, parse_integer);
}

std::string concat_views(std::initializer_list<std::string_view> parts) {
  std::string result;
  for (const std::string_view part : parts) result += part;
  return result;
}

std::string to_string(float value) { return shortest(value); }
std::string to_string(double value) { return shortest(value); }

}  // namespace tessera::text
