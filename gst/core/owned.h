// Ownership of GStreamer's objects and of file descriptors.
#pragma once

#include <gst/gst.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <cerrno>
#include <memory>
#include <type_traits>
#include <utility>

namespace tessera::gst {

template <typename T, typename... Types>
inline constexpr bool is_one_of = (std::is_same_v<T, Types> || ...);

template <typename T>
inline constexpr bool is_mini_object = is_one_of<T, GstBuffer, GstBufferList, GstCaps, GstEvent,
                                                 GstMemory, GstMessage, GstQuery, GstSample>;

struct Release {
  template <typename T>
  void operator()(T* owned) const noexcept {
    if constexpr (is_mini_object<T>) {
      gst_mini_object_unref(GST_MINI_OBJECT_CAST(owned));
    } else if constexpr (std::is_same_v<T, GstStructure>) {
      gst_structure_free(owned);
    } else if constexpr (std::is_same_v<T, GError>) {
      g_error_free(owned);
    } else if constexpr (std::is_same_v<T, char>) {
      g_free(owned);
    } else {
      g_object_unref(owned);
    }
  }
};

/// One reference to a GObject or a mini object; or a GstStructure, a GError or a GLib string.
template <typename T>
using Owned = std::unique_ptr<T, Release>;

/// Takes over what a "transfer full" call returned.
template <typename T>
Owned<T> own(T* object) noexcept {
  return Owned<T>(object);
}

/// Adds a reference, or sinks a floating one. Null stays null.
template <typename T>
Owned<T> ref(T* object) noexcept {
  if (object == nullptr) return nullptr;
  if constexpr (is_mini_object<T>) {
    gst_mini_object_ref(GST_MINI_OBJECT_CAST(object));
  } else {
    g_object_ref_sink(object);
  }
  return Owned<T>(object);
}

class Fd {
 public:
  Fd() = default;
  explicit Fd(int fd) noexcept : fd_(fd) {}
  Fd(Fd&& other) noexcept : fd_(other.release()) {}
  Fd& operator=(Fd other) noexcept {
    std::swap(fd_, other.fd_);
    return *this;
  }
  ~Fd() {
    if (fd_ >= 0) close(fd_);
  }

  explicit operator bool() const noexcept { return fd_ >= 0; }
  int get() const noexcept { return fd_; }
  int release() noexcept { return std::exchange(fd_, -1); }

 private:
  int fd_ = -1;
};

/// An ioctl that a signal does not end. Returns an errno, or 0.
inline int call_ioctl(int fd, unsigned long request, void* argument) noexcept {
  while (ioctl(fd, request, argument) < 0) {
    if (errno != EINTR) return errno;
  }
  return 0;
}

}  // namespace tessera::gst
