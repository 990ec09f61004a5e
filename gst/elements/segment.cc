// segment finds the class of each pixel.
//
//   gst-launch-1.0 videotestsrc num-buffers=30 ! segment model=deeplab.onnx ! resultjson ! fakesink

#include "elements/elements.h"
#include "elements/model_bin.h"

namespace tessera::gst::segment {

bool register_factory(GstPlugin* plugin) {
  return register_model_bin(
      plugin,
      {ModelTask::segment, "segment", "Semantic segmenter",
       "Runs a segmentation model, and attaches its class map to each frame or ROI", "argmax"});
}

}  // namespace tessera::gst::segment
