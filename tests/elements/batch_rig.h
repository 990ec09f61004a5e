// A pipeline around tensorbatch and tensorunbatch, with a pair of test pads for each camera.
#pragma once

#include <gst/check/gsttestclock.h>

#include <condition_variable>
#include <functional>
#include <map>
#include <mutex>

#include "elements/buffers.h"

namespace tessera::test {

/// A buffer or an event that left a source pad of tensorunbatch.
struct Received {
  Buffer buffer;
  Owned<GstEvent> event;
};

class BatchRig {
 public:
  struct Camera {
    int index;
    BatchRig* rig;
    Owned<GstPad> input = {};
    Owned<GstPad> output = {};
    /// BatchRig::mutex guards these two. `flow` is what `output` returns.
    std::vector<Received> received = {};
    GstFlowReturn flow = GST_FLOW_OK;

    bool send(GstEvent* event) const { return gst_pad_push_event(input.get(), event); }
    /// Its `time` is `id`.
    void send_segment(uint64_t id) const;
    /// Returns whether tensorbatch accepted the caps.
    bool start(const std::string& caps, uint64_t segment_id = 0) const;
    GstFlowReturn push(Buffer buffer, GstClockTime pts) const;
    size_t count_buffers() const;
    size_t count_events(GstEventType type) const;
    std::vector<Buffer> get_buffers() const;
  };

  /// `model` is the launch line between the two elements. The pipeline plays on a test clock.
  explicit BatchRig(const std::string& properties, const std::string& model = "identity",
                    GstState state = GST_STATE_PLAYING);
  ~BatchRig();

  /// Requests and links both pads, or only the sink pad.
  Camera& add_camera(int index, bool has_output = true);
  void link_input(Camera& camera) const;
  void link_output(Camera& camera) const;
  void release_input(Camera& camera) const;

  /// Evaluates `condition` under `mutex`. It releases the clock's waits that are due, and with
  /// `advances_clock`, the others too.
  void wait_until(const std::function<bool()>& condition, bool advances_clock = false);
  /// Blocks or unblocks the output thread after it has assembled a batch.
  void set_model_blocked(bool is_blocked);
  void clear_records();
  /// The text of the next one. It waits.
  std::string pop_message(GstMessageType type) const;
  GstTestClock* get_clock() const { return GST_TEST_CLOCK(clock_.get()); }

  Owned<GstElement> pipeline;
  Owned<GstElement> batch;
  Owned<GstElement> unbatch;
  std::mutex mutex;
  /// Deep copies of tensorbatch's output, and the addresses of the originals.
  std::vector<Buffer> batches;
  std::vector<const uint8_t*> batch_addresses;

 private:
  static GstFlowReturn record(GstPad* pad, Received item);

  Owned<GstClock> clock_ = own(gst_test_clock_new());
  std::condition_variable condition_;
  bool is_model_blocked_ = false;
  std::map<int, Camera> cameras_;
};

const uint8_t* get_address(GstBuffer* buffer);

}  // namespace tessera::test
