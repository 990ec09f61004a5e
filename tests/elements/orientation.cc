// The image-orientation tag and the video-direction property.
#include "elements/harness.h"

namespace tessera::test {
namespace {

struct OrientationCase {
  const char* tag;
  const char* direction;
  int upright_width;
  /// Of a stored frame whose rows are 0 1 2 3 and 4 5 6 7.
  Bytes upright_pixels;
};

std::vector<OrientationCase> get_orientation_cases() {
  return {
      {"rotate-0", "identity", 4, {0, 1, 2, 3, 4, 5, 6, 7}},
      {"rotate-90", "90r", 2, {4, 0, 5, 1, 6, 2, 7, 3}},
      {"rotate-180", "180", 4, {7, 6, 5, 4, 3, 2, 1, 0}},
      {"rotate-270", "90l", 2, {3, 7, 2, 6, 1, 5, 0, 4}},
      {"flip-rotate-0", "horiz", 4, {3, 2, 1, 0, 7, 6, 5, 4}},
      {"flip-rotate-90", "ur-ll", 2, {7, 3, 6, 2, 5, 1, 4, 0}},
      {"flip-rotate-180", "vert", 4, {4, 5, 6, 7, 0, 1, 2, 3}},
      {"flip-rotate-270", "ul-lr", 2, {0, 4, 1, 5, 2, 6, 3, 7}},
  };
}

constexpr const char* gray_preproc = "preproc type=uint8 channel-order=gray";

GstEvent* create_orientation_event(const char* tag, GstTagScope scope = GST_TAG_SCOPE_STREAM) {
  GstTagList* tags = gst_tag_list_new(GST_TAG_IMAGE_ORIENTATION, tag, nullptr);
  gst_tag_list_set_scope(tags, scope);
  return gst_event_new_tag(tags);
}

std::string take_orientation_tag(const Harness& harness) {
  const auto events = harness.take_events(GST_EVENT_TAG);
  EXPECT(!events.empty());
  GstTagList* tags = nullptr;
  gst_event_parse_tag(events.back().get(), &tags);
  Owned<char> value;
  EXPECT(gst_tag_list_get_string(tags, GST_TAG_IMAGE_ORIENTATION, std::out_ptr(value)));
  return value.get();
}

}  // namespace

TEST(every_element_makes_a_tagged_frame_upright) {
  for (const std::string launch :
       {gray_preproc, "quanttess type=uint8", "permute layout=NHWC", "npyenc ! npydec"}) {
    Harness harness(launch, video_caps("GRAY8", 4, 2));
    for (const auto& [tag, direction, width, pixels] : get_orientation_cases()) {
      harness.send(create_orientation_event(tag));
      expect_values(harness.convert(ramp(8)), pixels, 0, text::concat(launch, ' ', tag));
      harness.expect_fields(text::concat("dimensions=1:", width, ':', 8 / width, ":1"));
      EXPECT(take_orientation_tag(harness) == "rotate-0", launch);
    }
  }
}

TEST(video_direction_overrides_the_tag) {
  Harness harness(gray_preproc, video_caps("GRAY8", 4, 2));
  EXPECT(GST_IS_VIDEO_DIRECTION(harness.element()));
  for (const auto& [tag, direction, width, pixels] : get_orientation_cases()) {
    harness.set("video-direction", direction);
    harness.send(create_orientation_event("rotate-180"));
    expect_values(harness.convert(ramp(8)), pixels, 0, direction);
  }
}

TEST(stream_tag_overrides_global_tag_until_the_next_stream) {
  const std::vector<OrientationCase> cases = get_orientation_cases();
  Harness harness(gray_preproc, video_caps("GRAY8", 4, 2));
  harness.send(create_orientation_event("rotate-90"));
  harness.send(create_orientation_event("rotate-180", GST_TAG_SCOPE_GLOBAL));
  harness.send(gst_event_new_tag(gst_tag_list_new(GST_TAG_TITLE, "clip", nullptr)));
  expect_values(harness.convert(ramp(8)), cases[1].upright_pixels);
  harness.send(gst_event_new_stream_start("next"));
  expect_values(harness.convert(ramp(8)), ramp(8));
}

TEST(tag_of_a_tensor_stream_passes_unchanged) {
  Harness harness("quanttess", tensor_caps("1:4:2:1", "uint8"));
  harness.send(create_orientation_event("rotate-90"));
  expect_values(harness.convert(ramp(8)), ramp(8));
  EXPECT(take_orientation_tag(harness) == "rotate-90");
}

TEST(frame_that_videoflip_rotated_is_not_rotated_again) {
  if (!own(gst_element_factory_find("videoflip"))) skip_test("videoflip is not installed");
  for (const char* direction : {"auto", "180"}) {
    Harness harness(
        text::concat("videoflip video-direction=", direction, " ! queue ! ", gray_preproc),
        video_caps("GRAY8", 4, 2));
    harness.send(create_orientation_event("rotate-180"));
    expect_values(harness.convert(ramp(8)), get_orientation_cases()[2].upright_pixels, 0,
                  direction);
  }
}

}  // namespace tessera::test
