#include "meta/orientation.h"

#include <algorithm>

#include "core/upstream.h"

namespace tessera::gst {
namespace {

/// In the order of Orientation. A tag flips horizontally, and then rotates clockwise.
constexpr std::array<std::string_view, 8> orientation_tags{
    "rotate-0",      "rotate-90",       "rotate-180",      "rotate-270",
    "flip-rotate-0", "flip-rotate-180", "flip-rotate-270", "flip-rotate-90"};

/// videoflip leaves the tag in place if its direction is explicit, and in 1.22.0 if it is auto too.
bool is_applied_upstream(Orientation orientation, GstPad* sink_pad) {
  const auto applies_orientation = [&](GstElement* element) {
    if (!GST_IS_VIDEO_DIRECTION(element)) return false;
    int method = GST_VIDEO_ORIENTATION_IDENTITY;
    g_object_get(element, "video-direction", &method, nullptr);
    return method == GST_VIDEO_ORIENTATION_AUTO || method == std::to_underlying(orientation);
  };
  return find_upstream_element(sink_pad, applies_orientation) != nullptr;
}

}  // namespace

bool OrientationTracker::read_tags(GstEvent* event, GstPad* sink_pad) {
  GstTagList* tags = nullptr;
  gst_event_parse_tag(event, &tags);
  const char* value = nullptr;
  if (!gst_tag_list_peek_string_index(tags, GST_TAG_IMAGE_ORIENTATION, 0, &value)) return false;
  const auto* found = std::ranges::find(orientation_tags, text::lower(text::trim(value)));
  if (found == orientation_tags.end()) {
    throw_error("unknown image-orientation '", value, "'; use ", text::join(orientation_tags, ", "),
                ", or set video-direction");
  }
  const auto orientation = static_cast<Orientation>(found - orientation_tags.begin());
  const bool is_global = gst_tag_list_get_scope(tags) == GST_TAG_SCOPE_GLOBAL;
  (is_global ? global_orientation_ : stream_orientation_) =
      is_applied_upstream(orientation, sink_pad) ? Orientation::identity : orientation;
  return true;
}

Orientation OrientationTracker::resolve_orientation(
    GstVideoOrientationMethod method) const noexcept {
  if (method != GST_VIDEO_ORIENTATION_AUTO) return static_cast<Orientation>(method);
  return stream_orientation_.value_or(global_orientation_.value_or(Orientation::identity));
}

Owned<GstEvent> reset_orientation_tag(GstEvent* event) {
  GstTagList* tags = nullptr;
  gst_event_parse_tag(event, &tags);
  GstTagList* upright = gst_tag_list_copy(tags);
  gst_tag_list_add(upright, GST_TAG_MERGE_REPLACE, GST_TAG_IMAGE_ORIENTATION, "rotate-0", nullptr);
  auto result = own(gst_event_new_tag(upright));
  gst_event_set_seqnum(result.get(), gst_event_get_seqnum(event));
  return result;
}

}  // namespace tessera::gst
