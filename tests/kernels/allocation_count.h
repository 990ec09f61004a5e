// Counts the calls of operator new.
#pragma once

#include <cstdint>

namespace tessera::test {

/// On this thread.
int64_t get_allocation_count();

}  // namespace tessera::test
