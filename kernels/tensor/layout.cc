#include "tessera/tensor/layout.h"

#include <algorithm>
#include <span>

#include "tessera/tensor/error.h"
#include "tessera/tensor/limits.h"
#include "tessera/tensor/shape.h"

namespace tessera {
namespace {

constexpr std::array<std::pair<Layout::Kind, std::string_view>, 3> mla_prefixes{{
    {Layout::Kind::mla, "mla"},
    {Layout::Kind::mla_c16, "mla-c16"},
    {Layout::Kind::mla_cblock, "mla-cblock"},
}};
constexpr size_t max_blocks = 8;
constexpr char to_capital = 'A' - 'a';

template <typename... Parts>
[[noreturn]] void throw_malformed(std::string_view layout, const Parts&... reason) {
  throw_error("layout '", layout, "' ", reason...,
              "; layouts look like NHWC, NCHW16c, tenstorrent, mla:32x128x3, mla-c16:1x80x64 or "
              "mla-cblock:1x80x64");
}

int64_t parse_extent(std::string_view digits, std::string_view layout) {
  const int64_t extent = text::parse_integer(digits, text::concat("layout '", layout, "'"));
  if (extent < 1 || extent > limits::tensor_bytes)
    throw_malformed(layout, "has a size of ", extent);
  return extent;
}

}  // namespace

Layout Layout::parse(std::string_view text) {
  const std::string lowered = text::lower(text::trim(text));
  const std::vector<std::string_view> parts = text::split(lowered, ":");
  Layout layout;
  if (parts.empty()) throw_malformed(text, "is empty");
  for (const auto& [kind, prefix] : mla_prefixes) {
    if (parts[0] != prefix) continue;
    layout.kind_ = kind;
    layout.parse_tile(parts.size() == 2 ? parts[1] : "", text);
    return layout;
  }
  if (lowered == "tenstorrent") {
    layout.kind_ = Kind::tenstorrent;
  } else {
    layout.parse_terms(lowered, text);
  }
  return layout;
}

void Layout::parse_tile(std::string_view extents, std::string_view whole) {
  const std::vector<std::string_view> fields = text::split(extents, "x");
  if (fields.size() != 3 && fields.size() != 4)
    throw_malformed(whole, "needs a tile, HxWxC or DxHxWxC");
  axes_ = fields.size() == 3 ? "NHWC" : "NDHWC";
  tile_[0] = 1;
  std::ranges::transform(fields, tile_.end() - fields.size(),
                         [&](std::string_view piece) { return parse_extent(piece, whole); });
}

void Layout::parse_terms(std::string_view terms, std::string_view whole) {
  while (!terms.empty()) {
    const size_t digits = terms.find_first_not_of("0123456789");
    if (digits == std::string_view::npos) throw_malformed(whole, "ends in a size with no axis");
    if (terms[digits] < 'a' || terms[digits] > 'z') {
      throw_malformed(whole, "has a character that is neither an axis nor a size");
    }
    const char axis = terms[digits] + to_capital;
    const bool known = axes_.find(axis) != std::string::npos;
    if (digits == 0) {
      if (known) throw_malformed(whole, "names axis ", axis, " twice");
      axes_ += axis;
      terms_.push_back({axis, 0});
    } else {
      if (!known) throw_malformed(whole, "has a block of ", axis, " before that axis's capital");
      kind_ = Kind::blocked;
      terms_.push_back({axis, parse_extent(terms.substr(0, digits), whole)});
    }
    if (axes_.size() > Shape::max_dimensions) {
      throw_malformed(whole, "is past the limit of rank ", Shape::max_dimensions);
    }
    if (terms_.size() - axes_.size() > max_blocks) {
      throw_malformed(whole, "is past the limit of ", max_blocks, " blocks");
    }
    terms.remove_prefix(digits + 1);
  }
}

std::string Layout::to_string() const {
  if (kind_ == Kind::tenstorrent) return "tenstorrent";
  for (const auto& [kind, prefix] : mla_prefixes) {
    if (kind != kind_) continue;
    return text::concat(prefix, ':', text::join(std::span(tile_).last(axes_.size() - 1), "x"));
  }
  std::string spelled;
  for (const auto& [axis, size] : terms_) {
    spelled += size == 0 ? text::concat(axis) : text::lower(text::concat(size, axis));
  }
  return spelled;
}

}  // namespace tessera
