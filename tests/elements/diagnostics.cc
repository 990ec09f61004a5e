// The domains and source locations of errors, and the debug log.
#include "elements/harness.h"

#if __has_feature(address_sanitizer)
#include <sanitizer/lsan_interface.h>
#endif

namespace tessera::test {
namespace {

void expect_error_code(const std::string& launch, const std::string& input_caps,
                       const std::string& output_caps, GQuark domain, int code,
                       std::string_view source_file) {
  Harness harness(launch, input_caps, output_caps);
  harness.push(make_buffer(ramp(48)));
  const auto messages = harness.take_error_messages();
  EXPECT(messages.size() == 1, launch);
  Owned<GError> error;
  Owned<char> debug;
  gst_message_parse_error(messages[0].get(), std::out_ptr(error), std::out_ptr(debug));
  EXPECT(g_error_matches(error.get(), domain, code), launch, ": ", g_quark_to_string(error->domain),
         ' ', error->code);
  EXPECT(std::string_view(debug.get()).contains(source_file), launch, ": ", debug.get());
}

TEST(errors_have_their_own_domain_and_source_location) {
  const std::string video = video_caps("RGB", 4, 4);
  expect_error_code("preproc type=int7", video, "", GST_LIBRARY_ERROR, GST_LIBRARY_ERROR_SETTINGS,
                    "tensor/");
  expect_error_code("preproc backend=dmabuf dma-heap=no-such-heap", video, "", GST_RESOURCE_ERROR,
                    GST_RESOURCE_ERROR_NOT_FOUND, "memory/");
  expect_error_code("preproc type=int8", video, "other/tensors,types=uint8", GST_CORE_ERROR,
                    GST_CORE_ERROR_NEGOTIATION, "caps/");
  expect_error_code("quanttess", video_caps("NV12", 4, 4), "", GST_STREAM_ERROR,
                    GST_STREAM_ERROR_WRONG_TYPE, "tensor/frame.cc");
  expect_error_code("permute", tensor_caps("5:5", "uint8"), "", GST_STREAM_ERROR,
                    GST_STREAM_ERROR_FORMAT, "memory/mapped_buffer.cc");
  expect_error_code("npydec", "application/x-npy", "", GST_STREAM_ERROR, GST_STREAM_ERROR_DECODE,
                    "npy/");
}

TEST(debug_log_names_the_negotiation_steps_and_the_kernels) {
#if __has_feature(address_sanitizer)
  // GStreamer leaks its previous list of log functions, which another thread may be reading.
  const __lsan::ScopedDisabler ignore_leaks;
#endif
  std::string log;
  const GstLogFunction append = [](GstDebugCategory*, GstDebugLevel, const char*, const char*, int,
                                   GObject*, GstDebugMessage* message, void* text) {
    *static_cast<std::string*>(text) += text::concat(gst_debug_message_get(message), '\n');
  };
  gst_debug_remove_log_function(gst_debug_log_default);
  gst_debug_add_log_function(append, &log, nullptr);
  gst_debug_set_threshold_from_string("tessera*:5", FALSE);
  Harness("preproc width=6 height=6 type=int8", video_caps("NV12", 16, 8)).convert(noise(192));
  gst_debug_remove_log_function_by_data(&log);
  gst_debug_add_log_function(gst_debug_log_default, nullptr, nullptr);
  for (const char* expected : {"negotiating for", "downstream offers", "negotiated other/tensors",
                               "_to_codes", "back end is host"}) {
    EXPECT(log.contains(expected), expected, " is not in: ", log);
  }
}

}  // namespace
}  // namespace tessera::test
