// GstAnalyticsRelationMeta, in both directions.
#include <gst/analytics/analytics.h>

#include "elements/stand_in_model.h"
#include "meta/result_params.h"

namespace tessera::test::analytics {
namespace {

TEST(each_roi_is_a_detection_with_the_same_id) {
  Harness harness(
      text::concat(make_stand_in_bin("detect"), " ! ", make_stand_in_bin("detect", "roi-type=*")),
      video_caps("RGB", 128, 64));
  const Buffer frame = harness.convert(make_scene(128, 64, {{8, 4, 32, 32}}));
  GstAnalyticsRelationMeta* meta = gst_buffer_get_analytics_relation_meta(frame.get());
  const auto rois = gst::list_rois(frame.get());
  // The second stage has seen the first box once, although two metas hold it.
  EXPECT(meta != nullptr && rois.size() == 2 && rois[0]->id == 1 && rois[1]->parent_id == 1);
  for (const GstVideoRegionOfInterestMeta* roi : rois) {
    GstAnalyticsODMtd detection;
    std::array<int, 4> rect{};
    float score = 0;
    EXPECT(gst_analytics_relation_meta_get_od_mtd(meta, roi->id, &detection));
    gst_analytics_od_mtd_get_location(&detection, rect.data(), &rect[1], &rect[2], &rect[3],
                                      &score);
    EXPECT(rect == (std::array{8, 4, 32, 32}) && score == 0.875F);
    EXPECT(gst_analytics_od_mtd_get_obj_type(&detection) == roi->roi_type);
  }
  EXPECT(gst_analytics_relation_meta_get_relation(meta, 1, rois[1]->id) ==
         GST_ANALYTICS_REL_TYPE_CONTAIN);
  EXPECT(gst_analytics_relation_meta_get_relation(meta, rois[1]->id, 1) ==
         GST_ANALYTICS_REL_TYPE_IS_PART_OF);
}

TEST(another_producers_detections_are_cropped_and_classified) {
  Harness harness(make_stand_in_bin("classify", "roi-type=face decode::k=1"),
                  video_caps("RGB", 128, 64));
  Buffer frame = make_scene(128, 64, {{0, 0, 32, 32, {5, 0, 0}}, {64, 0, 32, 32, {6, 0, 0}}});
  GstAnalyticsRelationMeta* meta = gst_buffer_add_analytics_relation_meta(frame.get());
  for (const int x : {0, 64})
    gst_analytics_relation_meta_add_od_mtd(meta, g_quark_from_string("face"), x, 0, 32, 32, 0.5,
                                           nullptr);
  const nlohmann::json objects = read_json(harness.convert(std::move(frame)), 128, 64)["objects"];
  EXPECT(objects.size() == 2 && objects[0]["classes"][0]["class"] == 5 &&
             objects[1]["classes"][0]["class"] == 6,
         objects.dump());
}

TEST(objectdetectionoverlay_draws_the_boxes) {
  if (!has_element("objectdetectionoverlay")) skip_test("objectdetectionoverlay is not installed");
  Harness harness(
      make_stand_in_bin("detect",
                        "! objectdetectionoverlay object-detection-outline-color=0xFF0000FF"),
      video_caps("RGB", 128, 64));
  const Bytes pixels = read_as(harness.convert(make_scene(128, 64, {{40, 30, 32, 20}})));
  const auto get_blue = [&](size_t x, size_t y) { return pixels[(y * 128 + x) * 3 + 2]; };
  EXPECT(get_blue(40, 40) > 100 && get_blue(56, 49) > 100 && get_blue(56, 40) == 0 &&
         get_blue(100, 60) == 0);
}

}  // namespace
}  // namespace tessera::test::analytics
