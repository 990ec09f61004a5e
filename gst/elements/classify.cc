// classify finds the best classes of each frame, or of each ROI.
//
//   gst-launch-1.0 videotestsrc num-buffers=30 ! classify model=resnet.onnx ! resultjson ! fakesink

#include "elements/elements.h"
#include "elements/model_bin.h"

namespace tessera::gst::classify {

bool register_factory(GstPlugin* plugin) {
  return register_model_bin(
      plugin, {ModelTask::classify, "classify", "Classifier",
               "Runs a classifier, and attaches its best classes to each frame or ROI", "topk"});
}

}  // namespace tessera::gst::classify
