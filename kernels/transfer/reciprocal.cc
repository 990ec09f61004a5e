// After Brisebarre, Muller and Raina, "Accelerating correctly rounded floating-point division when
// the divisor is known in advance" (2004).
//
// Let X and Y be the 24-bit significands of x and the divisor. The two products add up to within
// 1.02 * 2^-47 of X / Y. They round otherwise only if a midpoint P / 2^25 between floats is as
// near, which is to say that X * 2^25 - P * Y is from -4 to 4. Few X are like that, and it tries
// each.
#include "tessera/transfer/reciprocal.h"

#include <bit>
#include <cmath>
#include <cstdint>

namespace tessera::transfer {
namespace {

constexpr int64_t min_significand = 1 << 23;
constexpr int64_t max_error = 4;

/// Adjacent floats round to different codes only if one of them is a tie, which has so few bits.
bool may_be_tie(float value, int bits) {
  return std::countr_zero(std::bit_cast<uint32_t>(value)) >= 23 - bits;
}

/// 2^-25, modulo an odd number.
int64_t invert_power_of_two(int64_t modulus) {
  int64_t value = 1;
  for (int i = 0; i < 25; ++i) value = (value + value % 2 * modulus) / 2;
  return value;
}

}  // namespace

std::optional<Reciprocal> find_exact_reciprocal(float divisor, int bits) {
  const double exact = 1.0 / divisor;
  auto high = static_cast<float>(exact);
  if (high >= exact) high = std::nextafter(high, 0.0F);
  const Reciprocal reciprocal{high, static_cast<float>(exact - high)};

  const uint32_t significand = std::bit_cast<uint32_t>(divisor) % min_significand + min_significand;
  const int64_t twos = 1 << std::countr_zero(significand);
  // The difference is a multiple of these, and no quotient is a midpoint itself.
  if (twos > max_error) return reciprocal;
  const int64_t odd = significand / twos;
  const int64_t inverse = invert_power_of_two(odd);
  for (int64_t error = -max_error; error <= max_error; ++error) {
    for (int64_t whole = (error + odd) * inverse % odd; whole < 2 * min_significand; whole += odd) {
      const auto x = static_cast<float>(whole);
      const float quotient = x / divisor;
      const float sum = std::fma(x, reciprocal.high, x * reciprocal.low);
      if (sum != quotient && (may_be_tie(sum, bits) || may_be_tie(quotient, bits))) return {};
    }
  }
  return reciprocal;
}

}  // namespace tessera::transfer
