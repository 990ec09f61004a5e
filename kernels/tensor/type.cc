#include "tessera/tensor/type.h"

#include <array>
#include <limits>
#include <vector>

#include "tessera/tensor/error.h"
#include "tessera/tensor/shape.h"

namespace tessera {
namespace {

using enum TypeInfo::Kind;
using enum TypeInfo::Specials;

template <typename T>
constexpr TypeInfo integer(Type type, std::string_view name) {
  using Limits = std::numeric_limits<T>;
  return {type,
          name,
          Limits::is_signed ? signed_integer : unsigned_integer,
          8 * sizeof(T),
          static_cast<double>(Limits::lowest()),
          static_cast<double>(Limits::max())};
}

constexpr TypeInfo real(Type type, std::string_view name, int exponent_bits, int mantissa_bits,
                        double largest, TypeInfo::Specials specials) {
  const int bits = 1 + exponent_bits + mantissa_bits;
  return {type, name, floating, bits, -largest, largest, exponent_bits, mantissa_bits, specials};
}

constexpr TypeInfo block_scaled(std::string_view name, TypeInfo value) {
  value.value_type = value.name;
  value.name = name;
  value.scale_type = "float8e8m0";
  value.block_size = 32;
  return value;
}

constexpr TypeInfo e4m3(Type type) { return real(type, "float8e4m3fn", 4, 3, 448, nan_only); }
constexpr TypeInfo e5m2(Type type) { return real(type, "float8e5m2", 5, 2, 57344, ieee); }
constexpr TypeInfo e2m1(Type type) { return real(type, "float4e2m1", 2, 1, 6, none); }

// In the order of Type.
constexpr std::array types{
    integer<int8_t>(Type::int8, "int8"),
    integer<uint8_t>(Type::uint8, "uint8"),
    integer<int16_t>(Type::int16, "int16"),
    integer<uint16_t>(Type::uint16, "uint16"),
    integer<int32_t>(Type::int32, "int32"),
    integer<uint32_t>(Type::uint32, "uint32"),
    integer<int64_t>(Type::int64, "int64"),
    integer<uint64_t>(Type::uint64, "uint64"),
    real(Type::float16, "float16", 5, 10, 65504, ieee),
    real(Type::bfloat16, "bfloat16", 8, 7, 0x1.FEp127, ieee),
    real(Type::float32, "float32", 8, 23, std::numeric_limits<float>::max(), ieee),
    real(Type::float64, "float64", 11, 52, std::numeric_limits<double>::max(), ieee),
    TypeInfo{Type::int4, "int4", signed_integer, 4, -8, 7},
    TypeInfo{Type::uint4, "uint4", unsigned_integer, 4, 0, 15},
    e4m3(Type::float8e4m3fn),
    e5m2(Type::float8e5m2),
    e2m1(Type::float4e2m1),
    block_scaled("mxfp8e4m3", e4m3(Type::mxfp8e4m3)),
    block_scaled("mxfp8e5m2", e5m2(Type::mxfp8e5m2)),
    block_scaled("mxfp6e2m3", real(Type::mxfp6e2m3, "float6e2m3", 2, 3, 7.5, none)),
    block_scaled("mxfp6e3m2", real(Type::mxfp6e3m2, "float6e3m2", 3, 2, 28, none)),
    block_scaled("mxfp4", e2m1(Type::mxfp4)),
    block_scaled("mxint8", {Type::mxint8, "int8", signed_integer, 8, -2, 127.0 / 64, 0, 6}),
};

}  // namespace

int64_t TypeInfo::bytes(int64_t elements) const {
  const int64_t values = checked_sum(checked_product(elements, bits), 7) / 8;
  return values + (is_block_scaled() ? elements / block_size : 0);
}

std::span<const TypeInfo> all_types() noexcept { return types; }

const TypeInfo& type_info(Type type) noexcept { return types[static_cast<size_t>(type)]; }

Type parse_type(std::string_view name) {
  const std::string normalized = text::lower(text::trim(name));
  std::vector<std::string_view> known;
  for (const TypeInfo& info : types) {
    if (info.name == normalized) return info.type;
    known.push_back(info.name);
  }
  throw_error("unknown type '", name, "'; the types are ", text::join(known, ", "));
}

}  // namespace tessera
