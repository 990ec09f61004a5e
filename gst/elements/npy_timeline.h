#pragma once

#include <mutex>
#include <optional>
#include <vector>

#include "core/owned.h"

namespace tessera::gst::npydec {

/// Times the files of a byte stream by the caps' framerate, and converts seeks in time into seeks
/// in bytes. Files may differ in size, so a seek goes to the last file that is known to start at or
/// before its target, and the decoder skips from there. Any thread may call any method.
class Timeline {
 public:
  /// Takes the framerate of `caps`, if they have one.
  void set_caps(const GstCaps* caps);
  bool has_framerate() const;
  /// For a new stream.
  void reset();

  /// The seek in bytes for a seek in time. Null if that is not possible.
  Owned<GstEvent> convert_seek(GstEvent* seek);
  /// The segment in time for upstream's segment in bytes.
  Owned<GstEvent> convert_segment(GstEvent* event);

  struct Position {
    uint64_t index;
    /// GST_CLOCK_TIME_NONE without a framerate, except that the first file is at 0.
    GstClockTime time;
    GstClockTime duration;
    bool is_before_segment;
    bool is_after_segment;
  };
  /// Advances past the next file of the stream, which has `bytes`.
  Position add_file(uint64_t bytes);

 private:
  /// Consecutive files of one size.
  struct FileRun {
    uint64_t first_index;
    uint64_t first_offset;
    uint64_t file_bytes;
  };
  struct Seek {
    guint32 seqnum;
    uint64_t index;
    GstSegment segment;
  };

  GstClockTime get_time(uint64_t index) const;

  /// Guards all members. Never held while an event or a buffer is pushed.
  mutable std::mutex mutex_;
  int frame_count_ = 0;
  int second_count_ = 1;
  std::vector<FileRun> runs_;
  /// The files in `runs_`.
  uint64_t known_count_ = 0;
  uint64_t next_index_ = 0;
  std::optional<Seek> pending_seek_;
  GstClockTime start_ = 0;
  GstClockTime stop_ = GST_CLOCK_TIME_NONE;
};

}  // namespace tessera::gst::npydec
