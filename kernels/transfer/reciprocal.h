// Dividing by a constant with two products, where that gives the same codes.
#pragma once

#include <optional>

namespace tessera::transfer {

/// x / divisor is about fma(x, high, x * low). Both are above zero, so an infinity stays one.
struct Reciprocal {
  float high;
  float low;
};

/// Nothing unless, for every x, the nearest code of `bits` to that is the nearest to the float32
/// quotient; with 23 bits, it is that quotient. The divisor must be from 2^-60 to 2^60, and the
/// thread must round to nearest.
std::optional<Reciprocal> find_exact_reciprocal(float divisor, int bits);

}  // namespace tessera::transfer
