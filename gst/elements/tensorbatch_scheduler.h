// tensorbatch's queues: which images form each batch, and when. The streams' threads add to them,
// and one output thread takes from them.
#pragma once

#include <condition_variable>
#include <deque>
#include <map>
#include <mutex>

#include "elements/tensorbatch_events.h"
#include "memory/mapped_buffer.h"
#include "meta/geometry_meta.h"
#include "tessera/tensor/spec.h"

namespace tessera::gst::batch {

/// What a sink pad's caps say.
struct InputFormat {
  /// Each with a batch axis of 1.
  std::vector<TensorSpec> images;
  /// The images that an input buffer has room for, and the bytes of each of its tensors.
  int64_t batch_size = 1;
  std::vector<size_t> sizes = {};
  /// Equal for the formats that can share a batch. Scheduler::set_format() assigns it.
  uint64_t id = 0;
};

/// A buffer that has been checked and mapped.
struct Input {
  explicit Input(Owned<GstBuffer> input)
      : buffer(std::move(input)), mapping(buffer.get(), GST_MAP_READ) {}

  Owned<GstBuffer> buffer;
  MappedBuffer mapping;
  std::span<const std::span<std::byte>> tensors;
  std::shared_ptr<const InputFormat> format;
  std::optional<GeometryMeta> geometry;
  int64_t image_count = 1;
  GstClockTime running_time = GST_CLOCK_TIME_NONE;
};

struct BatchImage {
  int stream;
  std::shared_ptr<const Input> input;
  /// Within `input`.
  int64_t index;
};

class Scheduler {
 public:
  /// For the output thread to do, in this order.
  struct Work {
    /// The format of the next batch or, before the first one, of any stream.
    std::shared_ptr<const InputFormat> format;
    std::vector<StreamEvent> events;
    bool has_batch = false;
    bool is_end_of_all_streams = false;
  };

  void start();
  /// Ends every wait, and drops all that is queued.
  void stop();
  /// The clock of timeouts; null for the system's. With `is_playing` false, no batch is made until
  /// each linked stream has delivered something, so that every sink can preroll.
  void set_clock(GstClock* clock, bool is_playing);
  void set_timeout(GstClockTime timeout);
  GstClockTime get_timeout() const;

  void add_stream(int index);
  void set_linked(int index, bool is_linked);
  /// What is queued is still delivered, and then an EOS.
  void remove_stream(int index);
  size_t count_streams() const;

  /// Throws an Error that names both pads if another stream's images differ.
  std::shared_ptr<const InputFormat> set_format(int index, InputFormat format);
  /// Waits while the stream has an image queued and a full batch is waiting.
  GstFlowReturn push_input(int index, std::shared_ptr<const Input> input);
  /// For serialized events. Returns false while flushing.
  bool push_event(int index, Owned<GstEvent> event);
  /// Drops the stream's data and ends its wait. Returns its new epoch.
  uint64_t start_flush(int index);
  /// What push_input() returns for one stream until its epoch ends.
  void set_stream_flow(int index, uint64_t epoch, GstFlowReturn flow);
  /// The same for all streams, until any of them starts again. Their images are dropped.
  void set_output_flow(GstFlowReturn flow);

  /// Returns false after stop().
  bool wait_for_work(Work& work);
  void set_batch_size(int64_t batch_size);
  /// Appends up to a batch of images of `format`, one from each stream in rotation.
  void take_images(const InputFormat& format, std::vector<BatchImage>& images);

 private:
  /// An event, or an input with images left.
  struct Item {
    Owned<GstEvent> event = {};
    uint64_t epoch = 0;
    std::shared_ptr<const Input> input = {};
    int64_t next_image = 0;
    GstClockTime arrival_time = 0;
  };
  struct Stream {
    std::deque<Item> queue;
    int64_t image_count = 0;
    std::shared_ptr<const InputFormat> format;
    uint64_t epoch = 0;
    GstFlowReturn flow = GST_FLOW_OK;
    bool has_pad = true;
    bool is_linked = false;
    bool is_flushing = false;
    bool has_ended = false;
    /// Whether a tensor or a gap has arrived since the start or the last flush.
    bool has_started = false;
    /// False from a gap or a missed timeout until the next tensor: no batch waits for it then.
    bool is_expected = true;
    /// Shared with a waiting thread, which may outlive the Stream.
    std::shared_ptr<std::condition_variable> space_condition =
        std::make_shared<std::condition_variable>();

    bool is_active() const { return has_pad && is_linked && !has_ended; }
    void restart();
  };

  // All of these require `mutex_`.
  Stream* find_stream(int index);
  /// Returns null if the stream cannot accept data any more.
  template <typename Predicate>
  Stream* wait_for_space(std::unique_lock<std::mutex>& lock, int index, const Predicate& has_space);
  void queue_event(Stream& stream, Owned<GstEvent> event);
  void drop_images(Stream& stream);
  void take_events(std::vector<StreamEvent>& events);
  const Item* find_oldest_input() const;
  bool is_prerolling() const;
  bool is_batch_complete() const;
  void wait_until(std::unique_lock<std::mutex>& lock, GstClockTime deadline);
  /// A thread that woke before the unlock would block again at once, on the mutex.
  void unlock_and_wake_output(std::unique_lock<std::mutex>& lock);

  /// Only take_images() uses it.
  std::vector<std::shared_ptr<std::condition_variable>> pending_notifications_;

  /// Guards all that follows. Never held during a call to another element.
  mutable std::mutex mutex_;
  std::map<int, Stream> streams_;
  int64_t image_count_ = 0;
  int64_t batch_size_ = 0;
  /// The stream that supplied the last image.
  int last_stream_ = -1;
  uint64_t last_epoch_ = 0;
  uint64_t last_format_id_ = 0;
  std::shared_ptr<const InputFormat> last_format_;
  GstFlowReturn output_flow_ = GST_FLOW_OK;
  bool is_running_ = false;
  bool is_playing_ = false;
  bool has_reported_end_ = false;
  Owned<GstClock> clock_ = own(gst_system_clock_obtain());
  GstClockTime timeout_ = 0;
  /// The output thread waits on the entry if it is not null, and else on the condition.
  GstClockID clock_entry_ = nullptr;
  std::condition_variable work_condition_;
};

}  // namespace tessera::gst::batch
