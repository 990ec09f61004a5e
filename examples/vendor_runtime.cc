// Wraps a vendor's runtime in an appsink and an appsrc, between preproc and a decoder.
// This "runtime" scores a frame by its mean red, green and blue.
#include <gst/app/app.h>

#include <array>
#include <cstdint>
#include <span>

#include "run_pipeline.h"

namespace {

std::array<float, 3> run_model(std::span<const uint8_t> pixels) {
  std::array<float, 3> scores{};
  for (size_t index = 0; index < pixels.size(); ++index)
    scores[index % 3] += pixels[index] * 3 / (255.0F * pixels.size());
  return scores;
}

GstFlowReturn handle_tensor(GstAppSink* sink, void* source) {
  GstSample* sample = gst_app_sink_pull_sample(sink);
  GstBuffer* input = sample != nullptr ? gst_sample_get_buffer(sample) : nullptr;
  GstMapInfo map;
  if (input == nullptr || !gst_buffer_map(input, &map, GST_MAP_READ)) return GST_FLOW_ERROR;
  const std::array scores = run_model({map.data, map.size});
  gst_buffer_unmap(input, &map);
  GstBuffer* output = gst_buffer_new_memdup(scores.data(), sizeof(scores));
  // annotate needs the timestamps to find the frame, and the geometry meta to place the results.
  gst_buffer_copy_into(output, input, GST_BUFFER_COPY_METADATA, 0, -1);
  gst_sample_unref(sample);
  return gst_app_src_push_buffer(GST_APP_SRC(source), output);
}

}  // namespace

int main(int argc, char** argv) {
  gst_init(&argc, &argv);
  // No sink may wait to preroll, since the first results come only once the pipeline plays.
  GError* error = nullptr;
  GstElement* pipeline = gst_parse_launch(
      "videotestsrc pattern=green num-buffers=3 ! tee name=t "
      "t. ! queue ! annotate name=a ! resultjson ! fdsink async=false sync=false "
      "t. ! queue ! preproc width=32 height=32 resize=stretch type=uint8 "
      "   ! appsink name=input async=false sync=false "
      "appsrc name=output format=time "
      "   caps=other/tensors,format=static,dimensions=(string)3:1,types=float32 ! topk k=1 ! a.",
      &error);
  if (error != nullptr) {
    g_printerr("%s\n", error->message);
    return 1;
  }
  GstElement* input = gst_bin_get_by_name(GST_BIN(pipeline), "input");
  GstAppSinkCallbacks callbacks{};
  callbacks.new_sample = handle_tensor;
  callbacks.eos = [](GstAppSink*, void* source) { gst_app_src_end_of_stream(GST_APP_SRC(source)); };
  gst_app_sink_set_callbacks(GST_APP_SINK(input), &callbacks,
                             gst_bin_get_by_name(GST_BIN(pipeline), "output"), gst_object_unref);
  gst_object_unref(input);
  return run_pipeline(pipeline);
}
