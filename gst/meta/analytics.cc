#include "meta/analytics.h"

#include <gst/analytics/analytics.h>

#include <set>

#include "meta/result_params.h"

namespace tessera::gst {
namespace {

GstAnalyticsRelationMeta* find_or_add_relations(GstBuffer* buffer, size_t entry_count) {
  if (GstAnalyticsRelationMeta* meta = gst_buffer_get_analytics_relation_meta(buffer)) return meta;
  // It would otherwise copy its square matrix for every few entries.
  GstAnalyticsRelationMetaInitParams sizes{entry_count + 1, 128 * (entry_count + 1)};
  return gst_buffer_add_analytics_relation_meta_full(buffer, &sizes);
}

bool has_detection(GstAnalyticsRelationMeta* meta, int id) {
  GstAnalyticsODMtd detection;
  return meta != nullptr && id >= 0 &&
         static_cast<gsize>(id) < gst_analytics_relation_get_length(meta) &&
         gst_analytics_relation_meta_get_od_mtd(meta, id, &detection);
}

}  // namespace

std::vector<ObjectResult> read_analytics_detections(GstBuffer* buffer) {
  std::vector<ObjectResult> objects;
  GstAnalyticsRelationMeta* meta = gst_buffer_get_analytics_relation_meta(buffer);
  if (meta == nullptr) return objects;
  // Other producers write both metas, with ids that may differ.
  std::set<std::array<int64_t, 5>> known;
  for (const GstVideoRegionOfInterestMeta* roi : list_rois(buffer)) {
    const auto [x, y, width, height] = get_roi_rect(roi);
    known.insert({roi->roi_type, x, y, width, height});
    known.insert({roi->roi_type, roi->id, 0, -1, -1});
  }
  void* state = nullptr;
  GstAnalyticsODMtd detection;
  while (gst_analytics_relation_meta_iterate(meta, &state, gst_analytics_od_mtd_get_mtd_type(),
                                             &detection)) {
    int x = 0;
    int y = 0;
    int width = 0;
    int height = 0;
    float score = 1;
    const GQuark type = gst_analytics_od_mtd_get_obj_type(&detection);
    if (!gst_analytics_od_mtd_get_location(&detection, &x, &y, &width, &height, &score) ||
        known.contains({type, x, y, width, height}) ||
        (detection.id > 0 && known.contains({type, detection.id, 0, -1, -1}))) {
      continue;
    }
    objects.push_back({.id = static_cast<int>(detection.id),
                       .label = type != 0 ? g_quark_to_string(type) : "",
                       .score = score,
                       .box = {1.0 * x, 1.0 * y, 1.0 * x + width, 1.0 * y + height}});
  }
  return objects;
}

void add_analytics_detections(GstBuffer* buffer, std::vector<ObjectResult>& objects) {
  if (objects.empty()) return;
  static const GstAnalyticsMtdImpl placeholder = [] {
    GstAnalyticsMtdImpl type{};
    type.name = "tessera-reserved-id";
    return type;
  }();
  GstAnalyticsRelationMeta* meta = find_or_add_relations(buffer, objects.size());
  const std::set<int> used_ids = list_reserved_ids(buffer);
  for (ObjectResult& object : objects) {
    GstAnalyticsMtd entry;
    while (used_ids.contains(static_cast<int>(gst_analytics_relation_get_length(meta))))
      gst_analytics_relation_meta_add_mtd(meta, &placeholder, 0, &entry);
    const Rect rect = round_outward(object.box);
    gst_analytics_relation_meta_add_od_mtd(meta, g_quark_from_string(object.label.c_str()), rect.x,
                                           rect.y, rect.width, rect.height, object.score, &entry);
    object.id = static_cast<int>(entry.id);
    if (object.track_id != 0) add_analytics_track(buffer, object.id, object.track_id);
    if (object.parent_id == 0 || !has_detection(meta, object.parent_id)) continue;
    gst_analytics_relation_meta_set_relation(meta, GST_ANALYTICS_REL_TYPE_CONTAIN, object.parent_id,
                                             object.id);
    gst_analytics_relation_meta_set_relation(meta, GST_ANALYTICS_REL_TYPE_IS_PART_OF, object.id,
                                             object.parent_id);
  }
}

void add_analytics_class(GstBuffer* buffer, std::optional<int> id, const ClassResult& result) {
  if (id && !has_detection(gst_buffer_get_analytics_relation_meta(buffer), *id)) return;
  GstAnalyticsRelationMeta* meta = find_or_add_relations(buffer, 1);
  GstAnalyticsClsMtd entry;
  gst_analytics_relation_meta_add_one_cls_mtd(meta, result.score,
                                              g_quark_from_string(result.label.c_str()), &entry);
  if (id)
    gst_analytics_relation_meta_set_relation(meta, GST_ANALYTICS_REL_TYPE_RELATE_TO, *id, entry.id);
}

void add_analytics_track(GstBuffer* buffer, int id, int track_id) {
  GstAnalyticsRelationMeta* meta = gst_buffer_get_analytics_relation_meta(buffer);
  if (!has_detection(meta, id)) return;
  GstAnalyticsTrackingMtd entry;
  gst_analytics_relation_meta_add_tracking_mtd(meta, track_id, GST_CLOCK_TIME_NONE, &entry);
  gst_analytics_relation_meta_set_relation(meta, GST_ANALYTICS_REL_TYPE_RELATE_TO, id, entry.id);
}

}  // namespace tessera::gst
