#include <tessera/ops/quanttess.h>

#include <array>
#include <exception>

namespace {

/// Also checks that the library and the program share one C++ runtime.
bool catches_error() {
  try {
    const tessera::ops::quanttess::Plan plan({.input = {.shape = {4}}});
  } catch (const tessera::Error&) {
    return std::uncaught_exceptions() == 0;
  }
  return false;
}

}  // namespace

int main() {
  using namespace tessera;
  const ops::quanttess::Plan plan(
      {.input = {.shape = {4}}, .output = {.type = Type::int8, .quantization = {.scale = 0.5}}});
  const std::array<float, 4> input = {1, -2, 3.1F, 100};
  std::array<int8_t, 4> output{};
  const Memory workspace(plan.workspace_requirements());
  run(plan, {plan.input(), std::as_bytes(std::span(input))},
      {plan.output(), std::as_writable_bytes(std::span(output))}, workspace.bytes());
  return output == std::array<int8_t, 4>{2, -4, 6, 127} && catches_error() ? 0 : 1;
}
