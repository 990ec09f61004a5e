#pragma once

#include <glib.h>

#include <filesystem>
#include <fstream>

#include "core/owned.h"

namespace tessera::test {

class TemporaryDirectory {
 public:
  TemporaryDirectory() = default;
  TemporaryDirectory(const TemporaryDirectory&) = delete;
  TemporaryDirectory& operator=(const TemporaryDirectory&) = delete;
  ~TemporaryDirectory() { std::filesystem::remove_all(path_); }

  std::string path() const { return path_; }
  /// Returns the file's path.
  std::string write(const std::string& name, std::string_view contents) const {
    std::ofstream(path_ / name) << contents;
    return path_ / name;
  }

 private:
  std::filesystem::path path_ = gst::own(g_dir_make_tmp("tessera-XXXXXX", nullptr)).get();
};

}  // namespace tessera::test
