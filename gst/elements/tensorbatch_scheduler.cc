#include "elements/tensorbatch_scheduler.h"

#include <algorithm>
#include <ranges>

#include "caps/tensor_caps.h"
#include "core/error.h"
#include "core/structure.h"

namespace tessera::gst::batch {
namespace {

/// A stream with this many items queued waits before it adds a gap.
constexpr size_t max_queued_gaps = 64;

/// Cameras of different bit depths can share a batch.
bool are_images_compatible(TensorSpec first, const TensorSpec& second) {
  if (first.picture && second.picture) first.picture->source_depth = second.picture->source_depth;
  return first == second;
}

bool are_formats_compatible(const InputFormat& first, const InputFormat& second) {
  return std::ranges::equal(first.images, second.images, are_images_compatible);
}

}  // namespace

void Scheduler::Stream::restart() {
  flow = GST_FLOW_OK;
  is_flushing = has_ended = has_started = false;
  is_expected = true;
}

void Scheduler::start() {
  const std::lock_guard lock(mutex_);
  is_running_ = true;
}

void Scheduler::stop() {
  std::unique_lock lock(mutex_);
  is_running_ = has_reported_end_ = false;
  output_flow_ = GST_FLOW_OK;
  batch_size_ = 0;
  last_stream_ = -1;
  last_format_.reset();
  for (Stream& stream : streams_ | std::views::values) {
    drop_images(stream);
    stream.queue.clear();
    stream.format.reset();
    stream.restart();
  }
  std::erase_if(streams_, [](const auto& entry) { return !entry.second.has_pad; });
  unlock_and_wake_output(lock);
}

void Scheduler::set_clock(GstClock* clock, bool is_playing) {
  std::unique_lock lock(mutex_);
  clock_ =
      clock != nullptr ? own(GST_CLOCK(gst_object_ref(clock))) : own(gst_system_clock_obtain());
  is_playing_ = is_playing;
  const GstClockTime now = gst_clock_get_time(clock_.get());
  for (Stream& stream : streams_ | std::views::values) {
    for (Item& item : stream.queue) item.arrival_time = now;
  }
  unlock_and_wake_output(lock);
}

void Scheduler::set_timeout(GstClockTime timeout) {
  std::unique_lock lock(mutex_);
  timeout_ = timeout;
  unlock_and_wake_output(lock);
}

GstClockTime Scheduler::get_timeout() const {
  const std::lock_guard lock(mutex_);
  return timeout_;
}

Scheduler::Stream* Scheduler::find_stream(int index) {
  const auto found = streams_.find(index);
  return found != streams_.end() && found->second.has_pad ? &found->second : nullptr;
}

void Scheduler::add_stream(int index) {
  const std::lock_guard lock(mutex_);
  // The previous pad of this index may still have items queued.
  Stream& stream = streams_[index];
  stream.restart();
  stream.has_pad = true;
  stream.is_linked = false;
  stream.epoch = ++last_epoch_;
}

void Scheduler::set_linked(int index, bool is_linked) {
  std::unique_lock lock(mutex_);
  if (Stream* stream = find_stream(index)) stream->is_linked = is_linked;
  unlock_and_wake_output(lock);
}

void Scheduler::remove_stream(int index) {
  std::unique_lock lock(mutex_);
  Stream* stream = find_stream(index);
  if (stream == nullptr) return;
  if (is_running_ && stream->is_flushing)
    queue_event(*stream, own(gst_event_new_flush_stop(FALSE)));
  if (is_running_ && (stream->is_flushing || !stream->has_ended))
    queue_event(*stream, own(gst_event_new_eos()));
  stream->has_pad = false;
  stream->format.reset();
  stream->space_condition->notify_all();
  if (stream->queue.empty()) streams_.erase(index);
  unlock_and_wake_output(lock);
}

size_t Scheduler::count_streams() const {
  const std::lock_guard lock(mutex_);
  return std::ranges::count(streams_ | std::views::values, true, &Stream::has_pad);
}

std::shared_ptr<const InputFormat> Scheduler::set_format(int index, InputFormat format) {
  const std::lock_guard lock(mutex_);
  for (const auto& [other_index, other] : streams_) {
    if (!other.format) continue;
    if (are_formats_compatible(format, *other.format)) {
      format.id = other.format->id;
    } else if (other_index != index && !other.has_ended) {
      throw_element_error(GST_CORE_ERROR_NEGOTIATION, "the tensors of sink_", index,
                          " differ from those of sink_", other_index, ": each image of sink_",
                          index, " is ", describe(write_tensor_caps(format.images).get()),
                          ", but each of sink_", other_index, " is ",
                          describe(write_tensor_caps(other.format->images).get()));
    }
  }
  if (format.id == 0) format.id = ++last_format_id_;
  auto shared = std::make_shared<const InputFormat>(std::move(format));
  if (Stream* stream = find_stream(index)) stream->format = shared;
  last_format_ = shared;
  return shared;
}

template <typename Predicate>
Scheduler::Stream* Scheduler::wait_for_space(std::unique_lock<std::mutex>& lock, int index,
                                             const Predicate& has_space) {
  for (;;) {
    Stream* stream = find_stream(index);
    if (!is_running_ || stream == nullptr || stream->is_flushing) return nullptr;
    if (has_space(*stream)) return stream;
    auto(stream->space_condition)->wait(lock);
  }
}

GstFlowReturn Scheduler::push_input(int index, std::shared_ptr<const Input> input) {
  std::unique_lock lock(mutex_);
  // Each stream can always queue one input, so none starves, and memory is linear in their count.
  Stream* stream = wait_for_space(lock, index, [&](const Stream& waiting) {
    return waiting.image_count == 0 || image_count_ < batch_size_;
  });
  if (stream == nullptr) return GST_FLOW_FLUSHING;
  if (output_flow_ != GST_FLOW_OK) return output_flow_;
  if (stream->flow != GST_FLOW_OK) return stream->flow;
  // A wait on the clock ends before this input's timeout does.
  const bool starts_timeout =
      (image_count_ == 0 && clock_entry_ == nullptr) || !stream->has_started;
  stream->image_count += input->image_count;
  image_count_ += input->image_count;
  stream->has_started = stream->is_expected = true;
  stream->queue.push_back(
      {.input = std::move(input), .arrival_time = gst_clock_get_time(clock_.get())});
  if (starts_timeout || is_batch_complete()) unlock_and_wake_output(lock);
  return GST_FLOW_OK;
}

void Scheduler::queue_event(Stream& stream, Owned<GstEvent> event) {
  stream.queue.push_back({.event = std::move(event), .epoch = stream.epoch});
}

bool Scheduler::push_event(int index, Owned<GstEvent> event) {
  const GstEventType type = GST_EVENT_TYPE(event.get());
  std::unique_lock lock(mutex_);
  if (Stream* stream = find_stream(index);
      stream != nullptr && (type == GST_EVENT_FLUSH_STOP || type == GST_EVENT_STREAM_START)) {
    // A source that is restarted during a flush sends no flush-stop.
    if (is_running_ && stream->is_flushing && type == GST_EVENT_STREAM_START)
      queue_event(*stream, own(gst_event_new_flush_stop(FALSE)));
    if (type == GST_EVENT_STREAM_START) stream->epoch = ++last_epoch_;
    stream->restart();
    output_flow_ = GST_FLOW_OK;
  }
  Stream* stream = wait_for_space(lock, index, [&](const Stream& waiting) {
    return type != GST_EVENT_GAP || waiting.queue.size() < max_queued_gaps;
  });
  if (stream == nullptr) return false;
  if (type == GST_EVENT_EOS) stream->has_ended = true;
  if (type == GST_EVENT_GAP) {
    stream->has_started = true;
    stream->is_expected = false;
  }
  queue_event(*stream, std::move(event));
  unlock_and_wake_output(lock);
  return true;
}

void Scheduler::drop_images(Stream& stream) {
  std::erase_if(stream.queue, [](const Item& item) { return item.input != nullptr; });
  image_count_ -= std::exchange(stream.image_count, 0);
  stream.space_condition->notify_all();
}

uint64_t Scheduler::start_flush(int index) {
  std::unique_lock lock(mutex_);
  Stream* stream = find_stream(index);
  if (stream == nullptr) return 0;
  drop_images(*stream);
  // As on a pad, the other sticky events outlast a flush.
  std::erase_if(stream->queue, [](const Item& item) {
    const GstEventType type = GST_EVENT_TYPE(item.event.get());
    return !GST_EVENT_IS_STICKY(item.event.get()) || type == GST_EVENT_SEGMENT ||
           type == GST_EVENT_EOS;
  });
  stream->is_flushing = true;
  stream->has_ended = false;
  const uint64_t epoch = stream->epoch = ++last_epoch_;
  unlock_and_wake_output(lock);
  return epoch;
}

void Scheduler::set_stream_flow(int index, uint64_t epoch, GstFlowReturn flow) {
  const std::lock_guard lock(mutex_);
  if (Stream* stream = find_stream(index); stream != nullptr && stream->epoch == epoch) {
    stream->flow = flow;
    stream->is_expected = false;
  }
}

void Scheduler::set_output_flow(GstFlowReturn flow) {
  const std::lock_guard lock(mutex_);
  output_flow_ = flow;
  for (Stream& stream : streams_ | std::views::values) drop_images(stream);
}

void Scheduler::set_batch_size(int64_t batch_size) {
  const std::lock_guard lock(mutex_);
  batch_size_ = batch_size;
  for (const Stream& stream : streams_ | std::views::values) stream.space_condition->notify_all();
}

void Scheduler::take_events(std::vector<StreamEvent>& events) {
  for (auto entry = streams_.begin(); entry != streams_.end();) {
    auto& [index, stream] = *entry;
    for (; !stream.queue.empty() && stream.queue.front().event; stream.queue.pop_front()) {
      events.push_back({index, stream.queue.front().epoch, std::move(stream.queue.front().event)});
      stream.space_condition->notify_all();
    }
    entry = stream.has_pad || !stream.queue.empty() ? std::next(entry) : streams_.erase(entry);
  }
}

const Scheduler::Item* Scheduler::find_oldest_input() const {
  const Item* oldest = nullptr;
  for (const Stream& stream : streams_ | std::views::values) {
    if (!stream.queue.empty() &&
        (oldest == nullptr || stream.queue.front().arrival_time < oldest->arrival_time)) {
      oldest = &stream.queue.front();
    }
  }
  return oldest;
}

bool Scheduler::is_prerolling() const {
  return !is_playing_ &&
         std::ranges::any_of(streams_ | std::views::values, [](const Stream& stream) {
           return stream.is_active() && !stream.has_started;
         });
}

bool Scheduler::is_batch_complete() const {
  // Streams that share a thread tend to push in order, so the last is the likeliest to be missing.
  return image_count_ >= batch_size_ ||
         std::ranges::none_of(
             streams_ | std::views::values | std::views::reverse, [](const Stream& stream) {
               return stream.is_active() && stream.is_expected && stream.image_count == 0;
             });
}

void Scheduler::unlock_and_wake_output(std::unique_lock<std::mutex>& lock) {
  const std::unique_ptr<void, void (*)(GstClockID)> entry(
      clock_entry_ != nullptr ? gst_clock_id_ref(clock_entry_) : nullptr, gst_clock_id_unref);
  lock.unlock();
  if (entry) gst_clock_id_unschedule(entry.get());
  work_condition_.notify_one();
}

void Scheduler::wait_until(std::unique_lock<std::mutex>& lock, GstClockTime deadline) {
  // The entry does not keep its clock alive.
  const auto clock = own(GST_CLOCK(gst_object_ref(clock_.get())));
  GstClockID entry = clock_entry_ = gst_clock_new_single_shot_id(clock.get(), deadline);
  lock.unlock();
  gst_clock_id_wait(entry, nullptr);
  lock.lock();
  gst_clock_id_unref(std::exchange(clock_entry_, nullptr));
}

bool Scheduler::wait_for_work(Work& work) {
  // After a batch, an idle wait ends at the timeout, so the next first input need not wake it.
  bool limits_idle_wait = work.has_batch;
  work.format.reset();
  work.events.clear();
  work.has_batch = work.is_end_of_all_streams = false;
  const auto streams = streams_ | std::views::values;
  for (std::unique_lock lock(mutex_); is_running_;) {
    take_events(work.events);
    const Item* oldest = is_prerolling() ? nullptr : find_oldest_input();
    if (oldest != nullptr && batch_size_ > 0) {
      work.has_batch = is_batch_complete();
      if (!work.has_batch && gst_clock_get_time(clock_.get()) >= oldest->arrival_time + timeout_) {
        work.has_batch = true;
        for (Stream& stream : streams) stream.is_expected &= stream.image_count > 0;
      }
    }
    if (batch_size_ == 0 && output_flow_ == GST_FLOW_OK) {
      const auto found =
          std::ranges::find_if(streams, [](const Stream& stream) { return !!stream.format; });
      // A gap needs caps, even if its pad has been released since.
      if (!work.events.empty())
        work.format = found != streams.end() ? (*found).format : last_format_;
    }
    if (oldest != nullptr && (work.has_batch || batch_size_ == 0))
      work.format = oldest->input->format;

    const bool has_ended =
        !streams.empty() && image_count_ == 0 && std::ranges::all_of(streams, &Stream::has_ended);
    work.is_end_of_all_streams = has_ended && (!has_reported_end_ || !work.events.empty());
    has_reported_end_ = has_ended;
    if (work.format || !work.events.empty() || work.is_end_of_all_streams) return true;
    if (oldest != nullptr) {
      wait_until(lock, oldest->arrival_time + timeout_);
    } else if (std::exchange(limits_idle_wait, false) && batch_size_ > 1 && streams_.size() > 1) {
      wait_until(lock, gst_clock_get_time(clock_.get()) + timeout_);
    } else {
      work_condition_.wait(lock);
    }
  }
  return false;
}

void Scheduler::take_images(const InputFormat& format, std::vector<BatchImage>& images) {
  std::unique_lock lock(mutex_);
  auto entry = streams_.upper_bound(last_stream_);
  for (size_t empty_count = 0; empty_count < streams_.size() && std::ssize(images) < batch_size_;
       ++entry) {
    if (entry == streams_.end()) entry = streams_.begin();
    auto& [index, stream] = *entry;
    Item* item = stream.queue.empty() ? nullptr : &stream.queue.front();
    if (item == nullptr || !item->input || item->input->format->id != format.id) {
      ++empty_count;
      continue;
    }
    empty_count = 0;
    images.push_back({index, item->input, item->next_image});
    if (++item->next_image == item->input->image_count) stream.queue.pop_front();
    --stream.image_count;
    --image_count_;
    last_stream_ = index;
    pending_notifications_.push_back(stream.space_condition);
  }
  lock.unlock();
  for (const auto& condition : pending_notifications_) condition->notify_all();
  pending_notifications_.clear();
}

}  // namespace tessera::gst::batch
