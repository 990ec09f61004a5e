// Cameras send broken frames, and one must not stop the pipeline.
#include <fcntl.h>
#include <gst/allocators/allocators.h>

#include "elements/harness.h"

namespace tessera::test {
namespace {

const char* const video_elements[] = {"preproc", "quanttess", "permute", "histogram"};

Buffer good_frame() { return make_buffer(ramp(16)); }

Buffer described_as(GstVideoFormat format, int side, PlaneAt plane) {
  return with_video_meta(good_frame(), format, side, side, {plane});
}

Buffer corrupted_frame() {
  Buffer frame = good_frame();
  GST_BUFFER_FLAG_SET(frame.get(), GST_BUFFER_FLAG_CORRUPTED);
  return frame;
}

Buffer unmappable_frame() {
  auto frame = own(gst_buffer_new());
  gst_buffer_append_memory(frame.get(), gst_fd_allocator_alloc(own(gst_fd_allocator_new()).get(),
                                                               open("/dev/null", O_WRONLY), 16,
                                                               GST_FD_MEMORY_FLAG_NONE));
  return frame;
}

}  // namespace

TEST(invalid_frame_gives_a_gap_a_warning_and_a_count) {
  constexpr GstVideoFormat gray = GST_VIDEO_FORMAT_GRAY8;
  const std::pair<Buffer, const char*> cases[] = {
      {make_buffer(ramp(15)), "15"},
      {make_buffer(Bytes()), "0 bytes"},
      {corrupted_frame(), "corrupted"},
      {unmappable_frame(), "map"},
      {described_as(gray, 4, {1, 4}), "15"},
      {described_as(gray, 4, {16, 4}), "offset 16"},
      {described_as(gray, 4, {SIZE_MAX, 4}), "offset"},
      {described_as(gray, 4, {0, 5}), "19"},
      {described_as(gray, 4, {0, 3}), "stride of 3"},
      {described_as(gray, 4, {11, -4}), "stride of -4"},
      {described_as(gray, 4, {13, -4}), "15"},
      {described_as(gray, 4, {12, -3}), "stride of -3"},
      {described_as(gray, 4, {0, INT_MAX}), "16"},
      {described_as(gray, 2, {0, 4}), "2x2"},
      {described_as(GST_VIDEO_FORMAT_RGB, 4, {0, 4}), "RGB"},
      {with_crop(good_frame(), 2, 2, 3, 1), "3x1"},
      {with_crop(good_frame(), -1, 0, 2, 2), "crop"},
      {with_crop(described_as(gray, 100000, {0, 4}), 0, 0, 4, 4), "100000"},
  };
  for (const char* launch : video_elements) {
    Harness harness(launch, video_caps("GRAY8", 4, 4));
    const Bytes expected = read_as(harness.convert(good_frame()));
    for (const auto& [frame, cause] : cases) {
      EXPECT(
          harness.push(gst::ref(frame.get())) == GST_FLOW_OK && harness.count_queued_buffers() == 0,
          launch, ": ", cause);
      const auto warnings = harness.take_warnings();
      EXPECT(warnings.size() == 1 && warnings[0].find(cause) != std::string::npos, cause, ": ",
             text::join(warnings, "; "));
      EXPECT(harness.take_events(GST_EVENT_GAP).size() == 1);
      const Buffer next = harness.convert(good_frame());
      EXPECT(read_as(next) == expected && GST_BUFFER_IS_DISCONT(next.get()));
    }
    EXPECT(harness.get("dropped") == text::concat(std::size(cases)) &&
           harness.take_errors().empty());
  }
}

TEST(short_plane_is_not_read_from_the_next_memory) {
  Harness harness("preproc", video_caps("NV12", 4, 4));
  harness.push(with_video_meta(join(make_buffer(ramp(15)), make_buffer(ramp(64))),
                               GST_VIDEO_FORMAT_NV12, 4, 4, {{0, 4}, {15, 4}}));
  EXPECT(harness.count_queued_buffers() == 0 && harness.get("dropped") == "1");
}

TEST(thirty_consecutive_invalid_frames_are_an_error) {
  for (const char* launch : video_elements) {
    Harness harness(launch, video_caps("GRAY8", 4, 4));
    for (int run = 0; run < 2; ++run) {
      harness.convert(good_frame());
      for (int i = 0; i < 29; ++i) EXPECT(harness.push(make_buffer(ramp(15))) == GST_FLOW_OK);
    }
    harness.expect_rejection(make_buffer(ramp(15)), {"30", "15 bytes"});
  }
}

TEST(corrupted_buffers_are_dropped_with_one_warning_for_each_run) {
  const std::string video = video_caps("GRAY8", 4, 4);
  const std::string tensor = tensor_caps("16", "uint8");
  for (const auto& [launch, caps] : {std::pair("preproc", video),
                                     {"histogram", video},
                                     {"quanttess", tensor},
                                     {"permute", tensor},
                                     {"detessdequant scale=1", tensor},
                                     {"histogram", tensor},
                                     {"tensorview", tensor},
                                     {"npyenc", tensor}}) {
    Harness harness(launch, caps);
    for (int run = 0; run < 2; ++run) {
      for (int i = 0; i < 50; ++i) EXPECT(harness.push(corrupted_frame()) == GST_FLOW_OK, launch);
      EXPECT(harness.count_queued_buffers() == 0 && harness.take_warnings().size() == 1, launch);
      harness.convert(good_frame());
    }
    EXPECT(harness.get("dropped") == "100" && harness.take_errors().empty(), launch);
  }
}

TEST(a_stream_with_no_good_frame_is_an_error) {
  Harness harness("preproc", video_caps("GRAY8", 4, 4));
  harness.push(make_buffer(ramp(15)));
  harness.send(gst_event_new_eos());
  harness.expect_one_error({"no good frame", "15"});

  harness.restart(video_caps("GRAY8", 4, 4));
  EXPECT(harness.get("dropped") == "0");
  harness.convert(good_frame());
  harness.push(make_buffer(ramp(15)));
  harness.send(gst_event_new_eos());
  EXPECT(harness.take_errors().empty());
}

TEST(an_empty_gap_buffer_is_a_gap_and_no_fault) {
  for (const std::string& caps : {video_caps("GRAY8", 4, 4), tensor_caps("16", "uint8")}) {
    Harness harness("quanttess", caps);
    Buffer gap = make_buffer(Bytes());
    GST_BUFFER_FLAG_SET(gap.get(), GST_BUFFER_FLAG_GAP);
    EXPECT(harness.push(std::move(gap)) == GST_FLOW_OK);
    EXPECT(harness.take_events(GST_EVENT_GAP).size() == 1 && harness.get("dropped") == "0");
  }
}

}  // namespace tessera::test
