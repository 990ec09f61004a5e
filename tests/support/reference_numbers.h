// The number formats, one value at a time, written from their definitions.
#pragma once

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <span>

#include "tessera/tensor/rounding.h"
#include "tessera/tensor/type.h"

namespace tessera::reference {

struct FloatFormat {
  int exponent_bits;
  int mantissa_bits;
  double largest;
  bool has_infinity;
  bool saturates;

  int bias() const { return (1 << (exponent_bits - 1)) - 1; }
  uint64_t sign() const { return uint64_t{1} << (exponent_bits + mantissa_bits); }
};

inline FloatFormat float_format(Type type) {
  switch (type) {
    case Type::float16:
      return {5, 10, 65504, true, false};
    case Type::bfloat16:
      return {8, 7, 0x1.FEp127, true, false};
    case Type::float8e4m3fn:
    case Type::mxfp8e4m3:
      return {4, 3, 448, false, true};
    case Type::float8e5m2:
    case Type::mxfp8e5m2:
      return {5, 2, 57344, true, true};
    case Type::mxfp6e2m3:
      return {2, 3, 7.5, false, true};
    case Type::mxfp6e3m2:
      return {3, 2, 28, false, true};
    default:
      return {2, 1, 6, false, true};
  }
}

inline double decode_float(uint64_t code, const FloatFormat& format) {
  const int one = 1 << format.mantissa_bits;
  const auto mantissa = static_cast<int>(code % one);
  const auto exponent = static_cast<int>(code % format.sign() / one);
  double value = std::ldexp(exponent == 0 ? mantissa : one + mantissa,
                            std::max(exponent, 1) - format.bias() - format.mantissa_bits);
  if (value > format.largest) value = format.has_infinity && mantissa == 0 ? INFINITY : NAN;
  return (code & format.sign()) != 0 ? -value : value;
}

inline uint64_t encode_float(double value, const FloatFormat& format) {
  const uint64_t sign = std::signbit(value) ? format.sign() : 0;
  if (std::isnan(value)) return sign | (format.sign() - 1);
  const double limit =
      format.saturates ? format.largest : std::ldexp(2, std::ilogb(format.largest));
  const double magnitude = std::min(std::abs(value), limit);
  const int exponent = std::max(magnitude == 0 ? -9999 : std::ilogb(magnitude), 1 - format.bias());
  const double steps = std::nearbyint(std::ldexp(magnitude, format.mantissa_bits - exponent));
  const auto binade = static_cast<uint64_t>(exponent + format.bias() - 1);
  return sign | ((binade << format.mantissa_bits) + static_cast<uint64_t>(steps));
}

inline double round_by(double value, Rounding rounding) {
  switch (rounding) {
    case Rounding::even:
      return std::nearbyint(value);
    case Rounding::away:
      return std::round(value);
    case Rounding::zero:
      return std::trunc(value);
    case Rounding::up:
      return std::ceil(value);
    default:
      return std::floor(value);
  }
}

/// The code of a value that has already been divided by its scale.
inline uint64_t encode(double value, Type type, int32_t zero_point = 0,
                       Rounding rounding = Rounding::even) {
  const TypeInfo& info = type_info(type);
  if (type == Type::float64) return std::bit_cast<uint64_t>(value);
  if (type == Type::float32) return std::bit_cast<uint32_t>(static_cast<float>(value));
  if (type == Type::mxint8) return encode(value * 64, Type::int8);
  if (!info.is_integer()) return encode_float(value, float_format(type));
  const double whole = std::isnan(value) ? 0 : round_by(value, rounding);
  const auto code = static_cast<int64_t>(std::clamp(whole + zero_point, info.lowest, info.largest));
  return static_cast<uint64_t>(code) & (~uint64_t{0} >> (64 - info.bits));
}

/// A code's value, before its zero point and scale.
inline double decode(uint64_t code, Type type) {
  const TypeInfo& info = type_info(type);
  if (type == Type::float64) return std::bit_cast<double>(code);
  if (type == Type::float32) return std::bit_cast<float>(static_cast<uint32_t>(code));
  if (type == Type::mxint8) return decode(code, Type::int8) / 64;
  if (!info.is_integer()) return decode_float(code, float_format(type));
  const auto value = static_cast<double>(code);
  return value > info.largest ? value - std::ldexp(1, info.bits) : value;
}

/// The scale byte of an MX block.
inline int block_scale(std::span<const double> values, Type type, ScaleRule rule) {
  const double largest = type == Type::mxint8 ? 127.0 / 64 : float_format(type).largest;
  double maximum = 0;
  for (const double value : values) {
    if (!std::isfinite(value)) return 0xFF;
    maximum = std::max(maximum, std::abs(value));
  }
  if (maximum == 0) return 0;
  int exponent = std::ilogb(maximum) - std::ilogb(largest);
  if (rule == ScaleRule::ceil && std::ldexp(largest, exponent) < maximum) ++exponent;
  return std::clamp(exponent, -127, 127) + 127;
}

}  // namespace tessera::reference
