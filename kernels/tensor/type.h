#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "tessera/tensor/error.h"

namespace tessera {

// clang-format off
enum class Type : uint8_t {
  int8, uint8, int16, uint16, int32, uint32, int64, uint64,
  float16, bfloat16, float32, float64,
  int4, uint4, float8e4m3fn, float8e5m2, float4e2m1,
  mxfp8e4m3, mxfp8e5m2, mxfp6e2m3, mxfp6e3m2, mxfp4, mxint8,
};
// clang-format on

/// Describes an element as TOSA does. For a block-scaled type, all but the last three fields
/// describe one value before its block's scale.
struct TESSERA_API TypeInfo {
  enum class Kind : uint8_t { signed_integer, unsigned_integer, floating };
  /// What a float does with its largest exponent.
  enum class Specials : uint8_t { none, nan_only, ieee };

  Type type;
  std::string_view name;
  Kind kind;
  int bits;
  double lowest;
  double largest;
  int exponent_bits = 0;
  int mantissa_bits = 0;
  Specials specials = Specials::none;
  std::string_view value_type = {};
  std::string_view scale_type = {};
  /// How many consecutive stored elements share a scale.
  int block_size = 1;

  bool is_block_scaled() const noexcept { return block_size > 1; }
  bool is_integer() const noexcept { return kind != Kind::floating && !is_block_scaled(); }
  /// Whether each element is whole bytes that mean something alone.
  bool is_whole_bytes() const noexcept { return bits % 8 == 0 && !is_block_scaled(); }
  /// Whether a tensor of this type may have a scale of its own.
  bool takes_scale() const noexcept { return is_integer() || (bits <= 8 && !is_block_scaled()); }
  /// The bytes that `elements` stored elements take, with their block scales.
  int64_t bytes(int64_t elements) const;
};

/// The only table of types.
TESSERA_API std::span<const TypeInfo> all_types() noexcept;
TESSERA_API const TypeInfo& type_info(Type type) noexcept;
inline std::string_view name_of(Type type) noexcept { return type_info(type).name; }
/// Ignores case and surrounding space. The Error for an unknown name lists the known ones.
TESSERA_API Type parse_type(std::string_view name);

}  // namespace tessera
