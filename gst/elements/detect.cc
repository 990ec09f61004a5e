// detect finds objects, with their keypoints or masks.
//
//   gst-launch-1.0 videotestsrc num-buffers=30 ! detect model=yolo11n.onnx ! resultjson ! fakesink

#include "elements/elements.h"
#include "elements/model_bin.h"

namespace tessera::gst::detect {

bool register_factory(GstPlugin* plugin) {
  return register_model_bin(
      plugin,
      {ModelTask::detect,
       "detect",
       "Object detector",
       "Runs a detector, and attaches its boxes, keypoints and masks to each frame",
       "boxdec",
       {make_text_property("format",
                           "The format of the model's heads, as on boxdec. Unset: from the model"),
        make_real_property("threshold", "Keep the scores above this", 0.25)},
       {make_text_property(
           "slice-size",
           "WxH: run the model on overlapping slices of this size too, to find small objects")}});
}

}  // namespace tessera::gst::detect
