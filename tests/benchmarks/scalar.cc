// The narrow and block-scaled types, as a careful programmer would write them without vectors.
#include <bit>
#include <cmath>

#include "baselines.h"

namespace tessera::bench {
namespace {

float power_of_two(int exponent) { return std::bit_cast<float>((exponent + 127) << 23); }
int exponent_of(float magnitude) { return (std::bit_cast<int32_t>(magnitude) >> 23) - 127; }
int round_to_even(float value) { return std::bit_cast<int32_t>(value + 0x1.8p23F) - 0x4B400000; }

class Codec {
 public:
  explicit Codec(const TensorSpec& spec)
      : info_(type_info(spec.type)),
        least_exponent_(2 - (1 << info_.exponent_bits) / 2),
        scale_(spec.quantization.scale(0)),
        count_(spec.shape.elements()) {
    for (int code = 0; code < 1 << info_.bits; ++code) values_[code] = value_of(code);
  }

  void encode(const float* values, uint8_t* bytes) const {
    const Codec own = *this;  // Stores of bytes cannot alias a local copy.
    const TypeInfo& info = own.info_;
    uint8_t* scales = bytes + count_ * info.bits / 8;
    for (const float* end = values + count_; values < end; values += 32) {
      float factor = 1 / own.scale_;
      if (info.is_block_scaled()) {
        float largest = 0;
        for (int at = 0; at < 32; ++at) largest = std::max(largest, std::abs(values[at]));
        const int exponent = std::max(exponent_of(largest) - exponent_of(info.largest), -127);
        *scales++ = exponent + 127;
        factor = power_of_two(-exponent);
      }
      for (int at = 0; at < 32; at += 4) {
        uint32_t word = 0;
        for (int k = 0; k < 4; ++k) word |= own.get_code(values[at + k] * factor) << k * info.bits;
        for (int bit = 0; bit < 4 * info.bits; bit += 8) *bytes++ = word >> bit;
      }
    }
  }

  void decode(const uint8_t* bytes, float* values) const {
    const int bits = info_.bits;
    const uint8_t* scales = bytes + count_ * bits / 8;
    for (const float* end = values + count_; values < end;) {
      const float scale = info_.is_block_scaled() ? power_of_two(*scales++ - 127) : scale_;
      for (int at = 0; at < 32; at += 4) {
        uint32_t word = 0;
        for (int bit = 0; bit < 4 * bits; bit += 8) word |= uint32_t{*bytes++} << bit;
        for (int k = 0; k < 4; ++k, word >>= bits) {
          *values++ = values_[word & ((1 << bits) - 1)] * scale;
        }
      }
    }
  }

 private:
  uint32_t get_code(float value) const {
    value = std::clamp<float>(value, info_.lowest, info_.largest);
    if (info_.kind != TypeInfo::Kind::floating) {
      return round_to_even(value * power_of_two(info_.mantissa_bits)) & ((1 << info_.bits) - 1);
    }
    const int exponent = std::max(exponent_of(std::abs(value)), least_exponent_);
    const int steps = round_to_even(std::abs(value) * power_of_two(info_.mantissa_bits - exponent));
    return uint32_t{std::signbit(value)} << (info_.bits - 1) |
           (((exponent - least_exponent_) << info_.mantissa_bits) + steps);
  }

  float value_of(int code) const {
    const int sign = 1 << (info_.bits - 1);
    if (info_.kind != TypeInfo::Kind::floating) {
      return std::ldexp((code ^ sign) - sign, -info_.mantissa_bits);
    }
    const int binade = std::max(((code & ~sign) >> info_.mantissa_bits) - 1, 0);
    const int steps = (code & ~sign) - (binade << info_.mantissa_bits);
    return std::ldexp(code < sign ? steps : -steps, binade + least_exponent_ - info_.mantissa_bits);
  }

  TypeInfo info_;
  int least_exponent_;
  float scale_;
  int64_t count_;
  std::array<float, 256> values_{};
};

}  // namespace

Method scalar_loop(const Job& job) {
  void* from = job.input().data();
  void* to = job.output().data();
  if (job.plan().input().type == Type::float32) {
    return {"scalar loop", [=, codec = Codec(job.plan().output())] {
              codec.encode(static_cast<const float*>(from), static_cast<uint8_t*>(to));
            }};
  }
  return {"scalar loop", [=, codec = Codec(job.plan().input())] {
            codec.decode(static_cast<const uint8_t*>(from), static_cast<float*>(to));
          }};
}

}  // namespace tessera::bench
