#include "allocation_count.h"

#include <cstddef>

namespace tessera::test {
namespace {
thread_local int64_t allocation_count = 0;
}

// The linker option --wrap in meson.build sends the calls of operator new here.
void* allocate_uncounted(size_t bytes) asm("__real__Znwm");
void* allocate_counted(size_t bytes) asm("__wrap__Znwm");
void* allocate_counted(size_t bytes) {
  ++allocation_count;
  return allocate_uncounted(bytes);
}

int64_t get_allocation_count() { return allocation_count; }

}  // namespace tessera::test
