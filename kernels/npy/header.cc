#include "tessera/npy/header.h"

#include <algorithm>
#include <set>

#include "tessera/tensor/error.h"

namespace tessera::npy {
namespace {

constexpr size_t max_header_bytes = 1 << 20;

/// Such as "f4". Empty for a type that NumPy lacks.
std::string type_code(const TypeInfo& info) {
  const bool is_ieee = info.type == Type::float16 || info.bits >= 32;
  if (!info.is_whole_bytes() || !(info.is_integer() || is_ieee)) return {};
  return text::concat("iuf"[static_cast<size_t>(info.kind)], info.bits / 8);
}

/// A file's own bytes, made fit for a message.
std::string printable(std::string_view bytes) {
  std::string result(bytes.substr(0, 40));
  std::ranges::replace_if(result, [](char c) { return c < ' ' || c > '~'; }, '?');
  return result;
}

/// Reads the few Python literals that a header has.
class Cursor {
 public:
  explicit Cursor(std::string_view text) : rest_(text::trim(text)) {}

  bool is_done() const { return rest_.empty(); }

  bool take(std::string_view token) {
    if (!rest_.starts_with(token)) return false;
    skip(token.size());
    return true;
  }

  void expect(std::string_view token) {
    if (!take(token)) fail(token);
  }

  std::string_view string() {
    const bool is_quoted = rest_.starts_with('\'') || rest_.starts_with('"');
    const size_t end = is_quoted ? rest_.find(rest_[0], 1) : std::string_view::npos;
    if (end == std::string_view::npos) fail("a string");
    return skip(end + 1).substr(1, end - 1);
  }

  bool boolean() {
    if (take("True")) return true;
    if (!take("False")) fail("True or False");
    return false;
  }

  std::vector<int64_t> tuple() {
    std::vector<int64_t> numbers;
    expect("(");
    items(")", [&] {
      const size_t digits = std::min(rest_.find_first_not_of("-0123456789"), rest_.size());
      if (digits == 0 || digits > 30) fail("a size");
      numbers.push_back(text::parse_integer(skip(digits), "the .npy header's shape"));
      take("L");  // From Python 2.
    });
    return numbers;
  }

  template <typename ReadItem>
  void items(std::string_view close, ReadItem read_item) {
    while (!take(close)) {
      read_item();
      if (!take(",")) return expect(close);
    }
  }

  [[noreturn]] void fail(std::string_view expected) const {
    throw_error("the .npy header has \"", printable(rest_), "\" in place of ", expected);
  }

 private:
  std::string_view skip(size_t count) {
    const std::string_view skipped = rest_.substr(0, count);
    rest_ = text::trim(rest_.substr(count));
    return skipped;
  }

  std::string_view rest_;
};

void read_type(Cursor& cursor, Header& header) {
  if (cursor.take("["))
    throw_error("the .npy file holds a structured array, which is not a tensor");
  const std::string_view description = cursor.string();
  std::string_view code = description;
  header.is_big_endian = code.starts_with('>');
  if (code.find_first_of("<>|=") == 0) code.remove_prefix(1);
  if (code.starts_with('O'))
    throw_error("the .npy file holds an object array, which is not a tensor");
  if (code == "b1") code = "u1";
  const auto found = std::ranges::find(all_types(), code, type_code);
  if (code.empty() || found == all_types().end()) {
    throw_error("the .npy file's type '", printable(description),
                "' is not an integer, a boolean, or a float of up to 64 bits");
  }
  header.spec.type = found->type;
}

size_t length_bytes(std::string_view preamble) { return preamble[magic.size()] == 1 ? 2 : 4; }

}  // namespace

std::string write_header(const TensorSpec& spec) {
  const std::string code = type_code(type_info(spec.type));
  if (code.empty() || !spec.layout.is_dense()) {
    throw_error("a .npy file cannot hold ", spec, "; convert it with detessdequant");
  }
  std::string fields = text::concat(
      "{'descr': '", code[1] == '1' ? '|' : '<', code, "', 'fortran_order': False, 'shape': (",
      text::join(spec.shape, ", "), spec.shape.rank() == 1 ? "," : "", "), }");
  const size_t before = magic.size() + 4;
  const size_t length = round_up(before + fields.size() + 1, 64) - before;
  fields.resize(length - 1, ' ');
  return text::concat(magic, '\1', '\0', static_cast<char>(length), static_cast<char>(length >> 8),
                      fields, '\n');
}

void check_magic(std::string_view start) {
  if (magic.starts_with(start.substr(0, magic.size()))) return;
  throw_error("a .npy file cannot start with \"", printable(start), "\"",
              start.starts_with("PK") ? "; unzip a .npz file first" : "");
}

size_t header_bytes(std::string_view preamble) {
  check_magic(preamble);
  if (preamble.size() < preamble_bytes) throw_error("the .npy header is cut short");
  const auto byte = [&](size_t at) { return size_t{static_cast<uint8_t>(preamble[at])}; };
  if (byte(6) < 1 || byte(6) > 3 || byte(7) != 0) {
    throw_error(".npy format version ", byte(6), ".", byte(7), " is not 1.0, 2.0 or 3.0");
  }
  size_t length = 0;
  for (size_t at = 0; at < length_bytes(preamble); ++at) length |= byte(8 + at) << 8 * at;
  if (length > max_header_bytes) {
    throw_error("a .npy header of ", length, " bytes is past the limit of 1 MiB");
  }
  return 8 + length_bytes(preamble) + length;
}

Header read_header(std::string_view bytes) {
  const size_t size = header_bytes(bytes);
  if (bytes.size() < size) throw_error("the .npy header is cut short");
  Cursor cursor(bytes.substr(0, size).substr(8 + length_bytes(bytes)));
  Header header;
  std::set<std::string_view> missing{"descr", "fortran_order", "shape"};
  cursor.expect("{");
  cursor.items("}", [&] {
    const std::string_view key = cursor.string();
    if (missing.erase(key) == 0)
      throw_error("the .npy header has a stray key '", printable(key), "'");
    cursor.expect(":");
    if (key == "descr") read_type(cursor, header);
    if (key == "fortran_order") header.is_fortran_order = cursor.boolean();
    if (key == "shape") header.spec.shape = Shape(cursor.tuple());
  });
  if (!cursor.is_done()) cursor.fail("its end");
  if (!missing.empty()) throw_error("the .npy header lacks ", text::join(missing, " and "));
  if (header.spec.shape.rank() == 0) header.spec.shape = {1};
  header.spec.requirements();
  return header;
}

}  // namespace tessera::npy
