#include "core/error_reporter.h"

namespace tessera::gst {
namespace {

void post_message(GstElement* element, GstMessageType type, ErrorCode code, const char* text,
                  const std::source_location& location) {
  // The text may quote a file or a property, which need not be UTF-8.
  gst_element_message_full(element, type, code.domain, code.value, g_utf8_make_valid(text, -1),
                           nullptr, location.file_name(), location.function_name(),
                           location.line());
}

}  // namespace

void ErrorReporter::post_warning(ErrorCode code, const Error& error) const {
  post_message(element_, GST_MESSAGE_WARNING, code, error.what(), error.get_location());
}

void ErrorReporter::post_error(const std::exception& exception) noexcept {
  {
    const std::lock_guard lock(mutex_);
    if (has_error_.exchange(true) && last_error_ == exception.what()) return;
    last_error_ = exception.what();
  }
  if (const auto* error = dynamic_cast<const Error*>(&exception)) {
    const auto* coded = dynamic_cast<const ElementError*>(error);
    post_message(element_, GST_MESSAGE_ERROR,
                 coded != nullptr ? coded->get_code() : GST_STREAM_ERROR_FORMAT, error->what(),
                 error->get_location());
  } else if (dynamic_cast<const std::bad_alloc*>(&exception) != nullptr) {
    post_message(element_, GST_MESSAGE_ERROR, GST_RESOURCE_ERROR_NO_SPACE_LEFT, "out of memory",
                 std::source_location::current());
  } else {
    post_message(element_, GST_MESSAGE_ERROR, GST_LIBRARY_ERROR_FAILED, exception.what(),
                 std::source_location::current());
  }
}

}  // namespace tessera::gst
