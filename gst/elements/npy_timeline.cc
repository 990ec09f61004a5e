#include "elements/npy_timeline.h"

#include <algorithm>

namespace tessera::gst::npydec {

void Timeline::set_caps(const GstCaps* caps) {
  const std::lock_guard lock(mutex_);
  frame_count_ = 0;
  gst_structure_get_fraction(gst_caps_get_structure(caps, 0), "framerate", &frame_count_,
                             &second_count_);
}

bool Timeline::has_framerate() const {
  const std::lock_guard lock(mutex_);
  return frame_count_ > 0;
}

void Timeline::reset() {
  const std::lock_guard lock(mutex_);
  runs_.clear();
  pending_seek_.reset();
  known_count_ = next_index_ = start_ = 0;
  stop_ = GST_CLOCK_TIME_NONE;
}

GstClockTime Timeline::get_time(uint64_t index) const {
  return gst_util_uint64_scale(index, second_count_ * GST_SECOND, frame_count_);
}

Owned<GstEvent> Timeline::convert_seek(GstEvent* seek) {
  double rate = 0;
  GstFormat format{};
  GstSeekFlags flags{};
  GstSeekType start_type{};
  GstSeekType stop_type{};
  gint64 start = 0;
  gint64 stop = 0;
  gst_event_parse_seek(seek, &rate, &format, &flags, &start_type, &start, &stop_type, &stop);
  const std::lock_guard lock(mutex_);
  if (format != GST_FORMAT_TIME || frame_count_ <= 0 || rate <= 0 ||
      start_type != GST_SEEK_TYPE_SET || stop_type == GST_SEEK_TYPE_END ||
      (flags & GST_SEEK_FLAG_SEGMENT) != 0) {
    return nullptr;
  }
  GstSegment segment;
  gst_segment_init(&segment, GST_FORMAT_TIME);
  if (!gst_segment_do_seek(&segment, rate, format, flags, start_type, start, stop_type, stop,
                           nullptr)) {
    return nullptr;
  }

  const uint64_t target =
      gst_util_uint64_scale(segment.start, frame_count_, second_count_ * GST_SECOND);
  const uint64_t index = std::min(target, known_count_);
  uint64_t offset = 0;
  if (!runs_.empty()) {
    const FileRun& run = *(std::ranges::upper_bound(runs_, index, {}, &FileRun::first_index) - 1);
    offset = run.first_offset + (index - run.first_index) * run.file_bytes;
  }
  pending_seek_ = {gst_event_get_seqnum(seek), index, segment};
  auto byte_seek = own(gst_event_new_seek(1, GST_FORMAT_BYTES, flags, GST_SEEK_TYPE_SET, offset,
                                          GST_SEEK_TYPE_SET, -1));
  gst_event_set_seqnum(byte_seek.get(), pending_seek_->seqnum);
  return byte_seek;
}

Owned<GstEvent> Timeline::convert_segment(GstEvent* event) {
  const std::lock_guard lock(mutex_);
  GstSegment segment;
  gst_segment_init(&segment, GST_FORMAT_TIME);
  next_index_ = 0;
  if (pending_seek_ && pending_seek_->seqnum == gst_event_get_seqnum(event)) {
    segment = pending_seek_->segment;
    next_index_ = pending_seek_->index;
  } else {
    runs_.clear();
    known_count_ = 0;
  }
  start_ = segment.start;
  stop_ = segment.stop;
  auto converted = own(gst_event_new_segment(&segment));
  gst_event_set_seqnum(converted.get(), gst_event_get_seqnum(event));
  return converted;
}

Timeline::Position Timeline::add_file(uint64_t bytes) {
  const std::lock_guard lock(mutex_);
  const uint64_t index = next_index_++;
  if (frame_count_ <= 0) {
    return {index, index == 0 ? 0 : GST_CLOCK_TIME_NONE, GST_CLOCK_TIME_NONE, false, false};
  }
  if (index == known_count_) {
    const FileRun last = runs_.empty() ? FileRun{} : runs_.back();
    if (bytes != last.file_bytes) {
      runs_.push_back(
          {index, last.first_offset + (index - last.first_index) * last.file_bytes, bytes});
    }
    ++known_count_;
  }
  const GstClockTime time = get_time(index);
  const GstClockTime end = get_time(index + 1);
  return {index, time, end - time, end <= start_, time >= stop_};
}

}  // namespace tessera::gst::npydec
