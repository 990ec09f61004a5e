// Errors that carry their GStreamer domain and code. A plain Error is GST_STREAM_ERROR_FORMAT.
#pragma once

#include <gst/gst.h>

#include <expected>
#include <system_error>

#include "tessera/tensor/error.h"

namespace tessera::gst {

struct ErrorCode {
  ErrorCode(GstCoreError code) : domain(GST_CORE_ERROR), value(code) {}
  ErrorCode(GstLibraryError code) : domain(GST_LIBRARY_ERROR), value(code) {}
  ErrorCode(GstResourceError code) : domain(GST_RESOURCE_ERROR), value(code) {}
  ErrorCode(GstStreamError code) : domain(GST_STREAM_ERROR), value(code) {}

  GQuark domain;
  int value;
};

class ElementError : public Error {
 public:
  ElementError(ErrorCode code, const Error& error) : Error(error), code_(code) {}

  ErrorCode get_code() const noexcept { return code_; }

 private:
  ErrorCode code_;
};

/// The system lacks something or has run out of it; the settings and the stream are not at fault.
class ResourceError : public ElementError {
 public:
  ResourceError(int error_number, const Error& error)
      : ElementError(is_shortage(error_number) ? GST_RESOURCE_ERROR_NO_SPACE_LEFT
                     : error_number == ENOENT || error_number == ENODEV
                         ? GST_RESOURCE_ERROR_NOT_FOUND
                         : GST_RESOURCE_ERROR_FAILED,
                     error),
        errno_(error_number) {}

  int get_errno() const noexcept { return errno_; }
  bool is_shortage() const noexcept { return is_shortage(errno_); }

 private:
  static bool is_shortage(int number) noexcept {
    return number == EMFILE || number == ENFILE || number == ENOMEM;
  }

  int errno_;
};

template <typename... Parts>
[[noreturn]] void throw_element_error(ErrorCode code, const LocatedText& first,
                                      const Parts&... rest) {
  throw ElementError(code, Error(text::concat(first.text, rest...), first.location));
}

template <typename... Parts>
[[noreturn]] void throw_system_error(int error_number, const LocatedText& first,
                                     const Parts&... rest) {
  throw ResourceError(
      error_number,
      Error(text::concat(first.text, rest..., ": ", std::generic_category().message(error_number)),
            first.location));
}

/// Runs `action`, and gives `code` to any Error from it that has none.
template <typename Action>
auto with_error_code(ErrorCode code, const Action& action) {
  try {
    return action();
  } catch (const ElementError&) {
    throw;
  } catch (const Error& error) {
    throw ElementError(code, error);
  }
}

/// For failures that are routine, such as an invalid frame or caps that are only being tried.
template <typename Action>
std::expected<std::invoke_result_t<Action>, Error> capture_error(const Action& action) {
  try {
    return action();
  } catch (const Error& error) {
    return std::unexpected(error);
  }
}

}  // namespace tessera::gst
