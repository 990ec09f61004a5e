// Jobs through GStreamer.
#pragma once

#include <gst/gst.h>

#include "baselines.h"

namespace tessera::bench {

/// Loads the plugin from this build.
void start_gstreamer();

/// Elements between two pads of ours, with nothing else to take time.
class Pipeline {
 public:
  /// The job's own element.
  explicit Pipeline(const Job& job, int threads = 1);
  Pipeline(const Job& job, const std::string& launch_line);
  Pipeline(const Pipeline&) = delete;
  Pipeline& operator=(const Pipeline&) = delete;
  ~Pipeline();

  /// Pushes the job's input, and calls `consume` with the result if there is one.
  void run(const std::function<void(std::span<const std::byte>)>& consume = {});

 private:
  static GstFlowReturn receive(GstPad* pad, GstObject* parent, GstBuffer* buffer);

  GstElement* pipeline_;
  GstPad* source_;
  GstPad* sink_;
  GstBuffer* input_;
  const std::function<void(std::span<const std::byte>)>* consume_ = nullptr;
};

/// videoscale ! videoconvert and a conversion pass, for a letterbox into dense int8.
Method videoscale_chain(const Job& job);

}  // namespace tessera::bench
