#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace tessera {

enum class Rounding : uint8_t { even, away, zero, up, down };
inline constexpr std::array<std::string_view, 5> rounding_names{"even", "away", "zero", "up",
                                                                "down"};
inline std::string_view name_of(Rounding rounding) noexcept {
  return rounding_names[static_cast<size_t>(rounding)];
}

/// How a block-scaled type picks its block's exponent.
enum class ScaleRule : uint8_t { floor, ceil };

}  // namespace tessera
