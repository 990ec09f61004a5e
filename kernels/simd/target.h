// Which instruction set Plans use. A Plan keeps the one that was current when it was built.
#pragma once

#include <string_view>
#include <vector>

#include "tessera/tensor/error.h"

namespace tessera::simd {

/// Those that this build has and this CPU runs, best first: "avx512", "avx2", "sse4" and
/// "portable" on x86, and "neon" on Arm.
TESSERA_API std::vector<std::string_view> targets();
/// The best one, unless cap_target() or the environment's TESSERA_SIMD caps it.
TESSERA_API std::string_view current_target();
/// Use nothing better than `name`. Throws an Error if this build has no such target.
TESSERA_API void cap_target(std::string_view name);

}  // namespace tessera::simd
