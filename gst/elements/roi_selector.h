// Which of a frame's ROIs become images.
#pragma once

#include <gst/gst.h>

#include <map>
#include <set>

#include "tessera/ops/preproc.h"

namespace tessera::gst {

/// The regions of one frame, in the stored frame's coordinates, and the id of each.
struct RegionList {
  std::vector<Rect> rects;
  std::vector<int> ids;
};

class RoiSelector {
 public:
  /// `types` is the roi-type property: a comma-separated list, where `*` is every type. Throws an
  /// Error for an empty entry. `interval` is the roi-interval property.
  explicit RoiSelector(const std::optional<std::string>& types, int64_t interval = 1);

  /// Replaces `regions`. `image` is FrameLayout::image.
  void select_rois(GstBuffer* buffer, const ops::preproc::Plan& plan, const Rect& image,
                   RegionList& regions);
  /// Returns a message once, if many frames have had ROIs and no ROI has ever matched.
  std::optional<std::string> take_warning();
  /// Such as " of type face or person". Empty if every type matches.
  std::string describe_types() const;

 private:
  bool match_type(GQuark type);
  /// `track_id` is 0 for an ROI with no track.
  bool claim_interval(int track_id);

  /// Trimmed, in lower case. Empty for every type.
  std::vector<std::string> types_;
  /// Until an ROI matches or the warning is taken, these record what did not match.
  bool may_warn_ = true;
  int unmatched_frame_count_ = 0;
  std::set<std::string_view> unmatched_types_;
  int64_t interval_;
  int64_t frame_index_ = -1;
  /// The frame on which each track was last selected, within the last interval.
  std::map<int, int64_t> selection_frames_;
};

}  // namespace tessera::gst
