#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "tessera/tensor/error.h"

namespace tessera {

/// How a tensor's elements are ordered in memory, and what its axes are called.
///
/// A layout names the innermost axes of a shape. Axes that it names and the shape lacks count as
/// 1, and so must any that the shape has beyond them, unless the layout names none.
class TESSERA_API Layout {
 public:
  enum class Kind : uint8_t { dense, blocked, tenstorrent, mla, mla_c16, mla_cblock };

  /// A block of `size` along `axis`, or with size 0, what is left of that axis.
  struct Term {
    char axis;
    int64_t size;
    bool operator==(const Term&) const = default;
  };

  /// Dense, with no names.
  Layout() = default;
  /// Reads "NHWC", "NCHW16c", "tenstorrent", "mla:32x128x3" and so on, in either letter case.
  static Layout parse(std::string_view text);

  Kind kind() const noexcept { return kind_; }
  bool is_dense() const noexcept { return kind_ == Kind::dense; }
  bool is_mla() const noexcept { return kind_ >= Kind::mla; }
  /// True for the default layout, which caps leave out.
  bool is_unspecified() const noexcept { return is_dense() && terms_.empty(); }
  /// The capitals, outermost first: "NHWC" or "NDHWC" for the MLA, and none for tenstorrent.
  const std::string& axes() const noexcept { return axes_; }
  /// Of a dense or blocked layout, outermost first.
  const std::vector<Term>& terms() const noexcept { return terms_; }
  /// Of an MLA layout: depth, height, width and channels.
  const std::array<int64_t, 4>& tile() const noexcept { return tile_; }
  /// The one spelling that caps use; empty when unspecified.
  std::string to_string() const;

  bool operator==(const Layout&) const = default;

 private:
  void parse_tile(std::string_view extents, std::string_view whole);
  void parse_terms(std::string_view terms, std::string_view whole);

  Kind kind_ = Kind::dense;
  std::string axes_;
  std::vector<Term> terms_;
  std::array<int64_t, 4> tile_{};
};

}  // namespace tessera
