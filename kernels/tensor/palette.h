#pragma once

#include <array>
#include <cstdint>

namespace tessera {

/// The R, G and B that draw class or track `index`. Neighbouring indices differ most.
constexpr std::array<uint8_t, 3> get_palette_color(int64_t index) {
  // Hues advance by the golden angle, in 1536ths of a turn. Every third colour is paler.
  const auto hue = static_cast<int>((static_cast<uint64_t>(index) * 587 + 500) % 1536);
  const int minimum = index % 3 == 2 ? 130 : 50;
  std::array<uint8_t, 3> color{};
  for (int channel = 0; channel < 3; ++channel) {
    const int phase = (hue + 1536 - 512 * channel) % 1536;
    const int distance = phase < 768 ? phase : 1536 - phase;
    const int weight = distance < 256 ? 256 : distance < 512 ? 512 - distance : 0;
    color[channel] = static_cast<uint8_t>(minimum + (255 - minimum) * weight / 256);
  }
  return color;
}

}  // namespace tessera
