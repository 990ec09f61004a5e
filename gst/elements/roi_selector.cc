#include "elements/roi_selector.h"

#include <gst/video/video.h>

#include <algorithm>

#include "meta/analytics.h"
#include "meta/result_params.h"
#include "tessera/tensor/error.h"

namespace tessera::gst {

RoiSelector::RoiSelector(const std::optional<std::string>& types, int64_t interval)
    : interval_(interval) {
  if (interval < 1) throw_error("roi-interval is ", interval, ", but must be 1 or more");
  if (!types) return;
  std::string_view list = text::trim(*types);
  if (list.starts_with('[') && list.ends_with(']')) list = list.substr(1, list.size() - 2);
  for (std::string_view name : text::split(list, ",")) {
    // Python prints a list of strings with quotes.
    if (name.size() >= 2 && name.front() == name.back() && (name[0] == '\'' || name[0] == '"'))
      name = name.substr(1, name.size() - 2);
    types_.push_back(text::lower(name));
  }
  if (types_.empty() || std::ranges::contains(types_, ""))
    throw_error("roi-type '", *types, "' has an empty entry");
  if (std::ranges::contains(types_, "*")) types_.clear();
}

bool RoiSelector::match_type(GQuark type) {
  constexpr size_t max_reported_types = 20;
  const std::string_view name = type != 0 ? text::trim(g_quark_to_string(type)) : "";
  const bool matches = types_.empty() || std::ranges::any_of(types_, [&](const auto& expected) {
                         return std::ranges::equal(name, expected, {}, g_ascii_tolower);
                       });
  if (matches) may_warn_ = false;
  // The text of a quark is never freed.
  if (may_warn_ && unmatched_types_.size() < max_reported_types) unmatched_types_.insert(name);
  return matches;
}

bool RoiSelector::claim_interval(int track_id) {
  if (interval_ == 1 || track_id == 0) return frame_index_ % interval_ == 0;
  return selection_frames_.emplace(track_id, frame_index_).second;
}

void RoiSelector::select_rois(GstBuffer* buffer, const ops::preproc::Plan& plan, const Rect& image,
                              RegionList& regions) {
  regions.rects.clear();
  regions.ids.clear();
  ++frame_index_;
  std::erase_if(selection_frames_,
                [&](const auto& track) { return frame_index_ - track.second >= interval_; });
  bool has_rois = false;
  // `roi` is in the coordinates of the caps' image.
  const auto add_roi = [&](int id, int track_id, GQuark type, const Rect& roi) {
    has_rois = true;
    if (!match_type(type)) return;
    if (const auto rect =
            plan.prepare_roi({image.x + roi.x, image.y + roi.y, roi.width, roi.height});
        rect && claim_interval(track_id)) {
      regions.rects.push_back(*rect);
      regions.ids.push_back(id);
    }
  };
  for (GstVideoRegionOfInterestMeta* roi : list_rois(buffer))
    add_roi(roi->id, interval_ > 1 ? read_track_id(roi) : 0, roi->roi_type, get_roi_rect(roi));
  for (const ObjectResult& object : read_analytics_detections(buffer))
    add_roi(object.id, 0, g_quark_from_string(object.label.c_str()), round_outward(object.box));
  if (has_rois && may_warn_) ++unmatched_frame_count_;
}

std::optional<std::string> RoiSelector::take_warning() {
  constexpr int warning_frame_count = 100;
  if (!may_warn_ || unmatched_frame_count_ < warning_frame_count) return std::nullopt;
  may_warn_ = false;
  return text::concat("roi-type is '", text::join(types_, ","), "', but the ROIs of ",
                      warning_frame_count, " frames had only the types '",
                      text::join(unmatched_types_, "', '"), "'");
}

std::string RoiSelector::describe_types() const {
  return types_.empty() ? "" : " of type " + text::join(types_, " or ");
}

}  // namespace tessera::gst
