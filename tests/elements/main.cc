#include <gst/gst.h>

#include <cstdlib>

#include "core/type_name.h"
#include "support/suite.h"

// The tests link their own copy of the libraries, as a second plugin does.
const char tessera::gst::plugin_type_prefix[] = "TesseraTest";

#if __has_feature(address_sanitizer)
#include <sanitizer/lsan_interface.h>

// GLib never frees what it allocates as it is loaded, nor GStreamer as it reads its registry.
// Suppressions would need the slow unwinder, since GLib has no frame pointers.
[[gnu::used, gnu::section(".preinit_array")]] static void (*const ignore_leaks)() = __lsan_disable;

// Fontconfig stores offsets instead of pointers, so its configuration looks unreachable.
extern "C" const char* __lsan_default_suppressions() { return "leak:libfontconfig.so"; }
#endif

int main(int argc, char** argv) {
  gst_init(&argc, &argv);
#if __has_feature(address_sanitizer)
  __lsan_enable();
#endif
  g_log_set_always_fatal(static_cast<GLogLevelFlags>(G_LOG_LEVEL_CRITICAL | G_LOG_LEVEL_WARNING));
  // The leak tracer warns there, in each test's own process.
  std::atexit(gst_deinit);
  return tessera::test::run_tests(argv[1]);
}
