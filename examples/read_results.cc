// usage: read-results MODEL
// Prints what a detector finds, from each frame's metas. It needs no header of Tessera's.
#include <gst/video/video.h>

#include "run_pipeline.h"

namespace {

GstPadProbeReturn print_objects(GstPad*, GstPadProbeInfo* info, void*) {
  void* state = nullptr;
  while (GstMeta* meta = gst_buffer_iterate_meta_filtered(
             GST_PAD_PROBE_INFO_BUFFER(info), &state, GST_VIDEO_REGION_OF_INTEREST_META_API_TYPE)) {
    auto* roi = reinterpret_cast<GstVideoRegionOfInterestMeta*>(meta);
    double score = 1;
    if (const GstStructure* detection =
            gst_video_region_of_interest_meta_get_param(roi, "detection"))
      gst_structure_get_double(detection, "confidence", &score);
    g_print("%s %.2f: %ux%u at %u,%u\n", g_quark_to_string(roi->roi_type), score, roi->w, roi->h,
            roi->x, roi->y);
  }
  return GST_PAD_PROBE_OK;
}

}  // namespace

int main(int argc, char** argv) {
  gst_init(&argc, &argv);
  GstElement* pipeline = gst_parse_launch(
      "videotestsrc pattern=ball num-buffers=10 ! detect name=detector ! fakesink", nullptr);
  GstElement* detector = gst_bin_get_by_name(GST_BIN(pipeline), "detector");
  if (argc != 2 || detector == nullptr) {
    g_printerr("usage: %s MODEL, with Tessera in GST_PLUGIN_PATH\n", argv[0]);
    return 2;
  }
  g_object_set(detector, "model", argv[1], nullptr);
  GstPad* output = gst_element_get_static_pad(detector, "src");
  gst_pad_add_probe(output, GST_PAD_PROBE_TYPE_BUFFER, print_objects, nullptr, nullptr);
  gst_object_unref(output);
  gst_object_unref(detector);
  return run_pipeline(pipeline);
}
