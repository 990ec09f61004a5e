// tensorbatch and tensorunbatch with cameras that stall, flush, end, fail, join and leave.
#include <atomic>
#include <future>
#include <random>

#include "elements/batch_rig.h"

namespace tessera::test::batch_faults {
namespace {

using Camera = BatchRig::Camera;
using Ints = std::vector<int32_t>;

const std::string pair_caps = tensor_caps("2:1:1:1", "int32");

/// The tensor holds the camera's index and `sequence`, which is also its timestamp.
GstFlowReturn push_pair(const Camera& camera, int sequence) {
  return camera.push(make_buffer(Ints{camera.index, sequence}), sequence);
}

std::vector<Camera*> start_cameras(BatchRig& rig, int count) {
  std::vector<Camera*> cameras(count);
  for (int index = 0; index < count; ++index) cameras[index] = &rig.add_camera(index);
  for (const Camera* camera : cameras) EXPECT(camera->start(pair_caps));
  return cameras;
}

TEST(a_batch_waits_for_the_timeout_from_its_first_tensor) {
  BatchRig rig("timeout=25");
  const auto cameras = start_cameras(rig, 3);
  gst_test_clock_set_time(rig.get_clock(), GST_SECOND);
  push_pair(*cameras[0], 0);
  gst_test_clock_advance_time(rig.get_clock(), 10 * GST_MSECOND);
  push_pair(*cameras[1], 0);
  rig.wait_until([&] {
    return gst_test_clock_get_next_entry_time(rig.get_clock()) == GST_SECOND + 25 * GST_MSECOND;
  });
  gst_test_clock_advance_time(rig.get_clock(), 15 * GST_MSECOND);
  rig.wait_until([&] { return cameras[1]->count_buffers() == 1; });
  EXPECT(read_as<int32_t>(rig.batches[0]) == (Ints{0, 0, 1, 0, 0, 0}));

  // The stalled camera costs no second timeout.
  push_pair(*cameras[0], 1);
  push_pair(*cameras[1], 1);
  rig.wait_until([&] { return cameras[1]->count_buffers() == 2; });
  expect_values(geometry(rig.batches[1], "stream"), {0, 1});
}

TEST(the_timeout_after_a_full_batch_starts_at_the_next_tensor) {
  // The tensor arrives before and after the end of the output thread's idle wait.
  for (const GstClockTime delay : {10 * GST_MSECOND, 30 * GST_MSECOND}) {
    BatchRig rig("timeout=25");
    const auto cameras = start_cameras(rig, 2);
    const auto has_deadline = [&](GstClockTime time) {
      return gst_test_clock_get_next_entry_time(rig.get_clock()) == time;
    };
    for (const Camera* camera : cameras) push_pair(*camera, 0);
    rig.wait_until([&] { return cameras[1]->count_buffers() == 1; });
    gst_test_clock_advance_time(rig.get_clock(), delay);
    push_pair(*cameras[0], 1);
    gst_test_clock_advance_time(rig.get_clock(), 24 * GST_MSECOND);
    rig.wait_until([&] { return has_deadline(delay + 25 * GST_MSECOND); });
    gst_test_clock_advance_time(rig.get_clock(), GST_MSECOND);
    rig.wait_until([&] { return cameras[0]->count_buffers() == 2; });
    expect_values(geometry(rig.batches[1], "stream"), {0});
  }
}

TEST(no_tensor_waits_longer_than_the_timeout) {
  for (unsigned seed = 0; seed < 6; ++seed) {
    std::mt19937 random(seed);
    BatchRig rig(text::concat("batch-size=", 1 + random() % 8));
    const auto cameras = start_cameras(rig, 5);
    std::vector<size_t> counts(cameras.size());
    for (int step = 0; step < 25; ++step) {
      for (const Camera* camera : cameras) {
        const unsigned action = random() % 6;
        if (action < 3) EXPECT(push_pair(*camera, counts[camera->index]++) == GST_FLOW_OK);
        if (action == 3) camera->send(gst_event_new_gap(step, 1));
      }
      gst_test_clock_advance_time(rig.get_clock(), 40 * GST_MSECOND);
      rig.wait_until(
          [&] { return std::ranges::equal(cameras, counts, {}, &Camera::count_buffers); });
    }
  }
}

TEST(a_fast_camera_cannot_starve_a_slow_one) {
  BatchRig rig("batch-size=2");
  const auto cameras = start_cameras(rig, 2);
  // Camera 0 queues 40 images while the model is busy.
  cameras[0]->start(tensor_caps("2:1:1:40", "int32"));
  rig.set_model_blocked(true);
  cameras[0]->push(make_buffer(Ints(80)), 0);
  rig.wait_until([&] { return rig.batches.size() == 1; });
  EXPECT(push_pair(*cameras[1], 7) == GST_FLOW_OK);
  rig.set_model_blocked(false);
  rig.wait_until([&] { return cameras[0]->count_buffers() == 40; }, true);
  expect_values(geometry(rig.batches[1], "stream"), {1, 0});
}

TEST(a_flush_unblocks_and_empties_only_its_own_camera) {
  BatchRig rig("batch-size=1");
  const auto cameras = start_cameras(rig, 2);
  rig.set_model_blocked(true);
  push_pair(*cameras[0], 0);
  rig.wait_until([&] { return rig.batches.size() == 1; });
  push_pair(*cameras[0], 1);
  push_pair(*cameras[1], 1);
  auto blocked = std::async(std::launch::async, [&] { return push_pair(*cameras[0], 2); });
  cameras[0]->send(gst_event_new_flush_start());
  EXPECT(blocked.get() == GST_FLOW_FLUSHING);
  rig.wait_until([&] { return cameras[0]->count_events(GST_EVENT_FLUSH_START) == 1; });
  cameras[0]->send(gst_event_new_flush_stop(TRUE));
  cameras[0]->send_segment(5);
  push_pair(*cameras[0], 3);
  rig.set_model_blocked(false);
  rig.wait_until([&] { return cameras[0]->count_buffers() + cameras[1]->count_buffers() == 2; });
  EXPECT(read_as<int32_t>(cameras[0]->get_buffers().at(0)) == (Ints{0, 3}));
  EXPECT(cameras[1]->count_events(GST_EVENT_FLUSH_START) == 0);
}

TEST(a_failed_branch_stops_only_its_own_camera) {
  for (const GstFlowReturn flow : {GST_FLOW_EOS, GST_FLOW_ERROR}) {
    BatchRig rig("batch-size=1");
    const auto cameras = start_cameras(rig, 2);
    rig.wait_until([&] { return cameras[0]->flow = flow, true; });
    push_pair(*cameras[0], 0);
    push_pair(*cameras[1], 0);
    rig.wait_until([&] { return cameras[1]->count_buffers() == 1; });
    EXPECT(push_pair(*cameras[0], 1) == flow && push_pair(*cameras[1], 1) == GST_FLOW_OK);
    cameras[0]->start(pair_caps);
    EXPECT(push_pair(*cameras[0], 2) == GST_FLOW_OK);
  }
}

TEST(a_camera_can_join_after_all_have_ended) {
  BatchRig rig("", "queue");
  std::atomic<bool> has_ended = false;
  const auto note_eos = [](GstPad*, GstPadProbeInfo* info, void* flag) {
    if (GST_EVENT_TYPE(info->data) == GST_EVENT_EOS) *static_cast<std::atomic<bool>*>(flag) = true;
    return GST_PAD_PROBE_OK;
  };
  gst_pad_add_probe(own(gst_element_get_static_pad(rig.unbatch.get(), "sink")).get(),
                    GST_PAD_PROBE_TYPE_EVENT_DOWNSTREAM, note_eos, &has_ended, nullptr);
  Camera& first = *start_cameras(rig, 1)[0];
  push_pair(first, 0);
  first.send(gst_event_new_eos());
  rig.wait_until([&] { return has_ended.load(); });
  const Camera& second = rig.add_camera(9);
  second.start(pair_caps);
  push_pair(second, 0);
  rig.wait_until([&] { return second.count_buffers() == 1; });
  EXPECT(first.count_buffers() == 1 && first.count_events(GST_EVENT_EOS) == 1);
  gst_element_set_state(rig.pipeline.get(), GST_STATE_NULL);
}

TEST(after_a_common_seek_no_camera_leads_until_all_have_restarted) {
  BatchRig rig("timeout=0");
  const auto cameras = start_cameras(rig, 2);
  const auto seek = own(gst_event_new_seek(1, GST_FORMAT_TIME, GST_SEEK_FLAG_FLUSH,
                                           GST_SEEK_TYPE_SET, 0, GST_SEEK_TYPE_NONE, 0));
  for (const Camera* camera : cameras) {
    gst_pad_set_event_function(camera->input.get(), [](GstPad* pad, GstObject*, GstEvent* event) {
      if (GST_EVENT_TYPE(own(event).get()) != GST_EVENT_SEEK) return gboolean{TRUE};
      gst_pad_push_event(pad, gst_event_new_flush_start());
      return gst_pad_push_event(pad, gst_event_new_flush_stop(TRUE));
    });
    EXPECT(gst_pad_push_event(camera->output.get(), gst_event_ref(seek.get())));
    camera->send_segment(1);
  }
  auto fast_camera = std::async(std::launch::async, [&] {
    for (int frame = 0; frame < 20; ++frame) push_pair(*cameras[0], frame);
  });
  rig.wait_until([&] { return cameras[0]->count_buffers() > 0; });
  EXPECT(fast_camera.wait_for(std::chrono::milliseconds(100)) == std::future_status::timeout);
  EXPECT(cameras[0]->get_buffers().size() == 1);
  push_pair(*cameras[1], 0);
  fast_camera.get();
  rig.wait_until([&] { return cameras[0]->count_buffers() + cameras[1]->count_buffers() == 21; });
}

TEST(the_end_of_all_cameras_does_not_wait_for_their_branches) {
  BatchRig rig("", "queue");
  const Camera& first = *start_cameras(rig, 1)[0];
  // A queue before a paused sink would block on such a query.
  static std::atomic<int> serialized_query_count;
  gst_pad_set_query_function(first.output.get(),
                             [](GstPad* pad, GstObject* parent, GstQuery* query) {
                               if (GST_QUERY_IS_SERIALIZED(query)) ++serialized_query_count;
                               return gst_pad_query_default(pad, parent, query);
                             });
  push_pair(first, 0);
  first.send(gst_event_new_eos());
  rig.wait_until([&] { return first.count_events(GST_EVENT_EOS) == 1; });
  first.start(pair_caps);
  push_pair(first, 1);
  rig.wait_until([&] { return first.count_buffers() == 2; });
  EXPECT(serialized_query_count == 0);
}

TEST(preroll_waits_for_every_linked_camera) {
  BatchRig rig("batch-size=3 timeout=0", "identity", GST_STATE_PAUSED);
  const auto cameras = start_cameras(rig, 3);
  push_pair(*cameras[0], 0);
  cameras[1]->send(gst_event_new_gap(0, 1));
  rig.wait_until([&] { return cameras[1]->count_events(GST_EVENT_GAP) == 1; });
  push_pair(*cameras[2], 0);
  rig.wait_until([&] { return cameras[2]->count_buffers() == 1; });
  expect_values(geometry(rig.batches[0], "stream"), {0, 2});
}

/// A tensor or a gap, with the segment that it was sent in.
struct Sent {
  int sequence;
  bool is_gap;
  uint64_t segment_id;
  /// The flushes before it.
  int flush_count = 0;
};

/// Returns what it sent. The last is followed by an EOS.
std::vector<Sent> run_schedule(BatchRig& rig, Camera& camera, unsigned seed) {
  std::mt19937 random(seed);
  std::vector<Sent> sent;
  uint64_t segment_id = 0;
  int flush_count = 0;
  camera.start(pair_caps);
  for (int step = 0; step < 120; ++step) {
    // The last step is a tensor.
    const unsigned action = step == 119 ? 0 : random() % 40;
    if (action < 27) {
      const GstFlowReturn flow = push_pair(camera, step);
      EXPECT(flow == GST_FLOW_OK, "seed ", seed, ", step ", step, ": ", gst_flow_get_name(flow));
      sent.push_back({step, false, segment_id, flush_count});
    } else if (action < 32) {
      EXPECT(camera.send(gst_event_new_gap(step, 1)), "seed ", seed, ", step ", step);
      sent.push_back({step, true, segment_id, flush_count});
    } else if (action < 34) {
      GstClock* clock = GST_CLOCK(rig.get_clock());
      const GstClockTime end = gst_clock_get_time(clock) + random() % 90 * GST_MSECOND;
      // The clock stops if another camera's check fails.
      for (int poll = 0; poll < 1000 && gst_clock_get_time(clock) < end; ++poll) g_usleep(100);
    } else if (action < 36) {
      camera.send(gst_event_new_flush_start());
      camera.send(gst_event_new_flush_stop(TRUE));
      camera.send_segment(++segment_id);
      ++flush_count;
    } else if (action == 36) {
      camera.send_segment(++segment_id);
    } else if (action == 37) {
      camera.send(gst_event_new_eos());
      camera.start(pair_caps + ",framerate=25/1", ++segment_id);
    } else {
      rig.release_input(camera);
      rig.link_input(camera);
      camera.start(pair_caps, ++segment_id);
    }
  }
  camera.send(gst_event_new_eos());
  return sent;
}

/// Only a flush may drop items, and only the last ones before it.
void expect_delivery(const Camera& camera, const std::vector<Sent>& sent, unsigned seed) {
  size_t next = 0;
  uint64_t segment_id = -1;
  bool is_flushing = false;
  bool has_flushed = false;
  for (const auto& [buffer, event] : camera.received) {
    const GstEventType type = event ? GST_EVENT_TYPE(event.get()) : GST_EVENT_UNKNOWN;
    GstClockTime pts = buffer ? GST_BUFFER_PTS(buffer.get()) : GST_CLOCK_TIME_NONE;
    if (type == GST_EVENT_GAP) gst_event_parse_gap(event.get(), &pts, nullptr);
    if (type == GST_EVENT_FLUSH_START) is_flushing = true;
    if (type == GST_EVENT_FLUSH_STOP) {
      EXPECT(std::exchange(is_flushing, false), "seed ", seed, ": a flush-stop with no start");
      has_flushed = true;
    }
    if (type == GST_EVENT_SEGMENT) {
      const GstSegment* segment = nullptr;
      gst_event_parse_segment(event.get(), &segment);
      segment_id = segment->time;
    }
    if (!GST_CLOCK_TIME_IS_VALID(pts)) continue;
    const auto found = std::ranges::find(sent.begin() + next, sent.end(), pts, &Sent::sequence);
    EXPECT(found != sent.end(), "seed ", seed, ": item ", pts, " is repeated or out of order");
    if (found != sent.begin() + next) {
      EXPECT(has_flushed && found[-1].flush_count < found->flush_count, "seed ", seed,
             ": the item before ", pts, " is lost");
    }
    EXPECT(found->is_gap == !buffer && found->segment_id == segment_id, "seed ", seed, ": ", pts);
    if (buffer) EXPECT(read_as<int32_t>(buffer) == (Ints{camera.index, found->sequence}));
    next = found - sent.begin() + 1;
    // An item that was already in the pad may follow the flush-start.
    has_flushed = false;
  }
  EXPECT(next == sent.size(), "seed ", seed);
}

TEST(random_schedules_lose_repeat_and_misroute_nothing) {
  const char* count_text = g_getenv("TESSERA_BATCH_SEEDS");
  const unsigned seed_count = count_text != nullptr ? text::parse_integer(count_text, "seeds") : 12;
  for (unsigned seed = 0; seed < seed_count; ++seed) {
    BatchRig rig(text::concat("batch-size=", seed % 4 * 2), seed % 3 == 0 ? "queue" : "identity");
    std::vector<Camera*> cameras;
    std::vector<std::future<std::vector<Sent>>> schedules;
    for (unsigned index = 0; index < 1 + seed % 6; ++index) {
      cameras.push_back(&rig.add_camera(static_cast<int>(3 * index)));
      schedules.push_back(std::async(std::launch::async, run_schedule, std::ref(rig),
                                     std::ref(*cameras.back()), 100 * seed + index));
    }
    for (size_t index = 0; index < cameras.size(); ++index) {
      rig.wait_until(
          [&] {
            return schedules[index].wait_for(std::chrono::seconds(0)) == std::future_status::ready;
          },
          true);
      const std::vector<Sent> sent = schedules[index].get();
      const std::vector<Received>& received = cameras[index]->received;
      rig.wait_until(
          [&] {
            const auto last = std::ranges::find_last_if(
                received, [](const Received& item) { return !!item.buffer; });
            return last.size() > 1 && GST_BUFFER_PTS(last[0].buffer.get()) == 119 &&
                   GST_EVENT_TYPE(last.back().event.get()) == GST_EVENT_EOS;
          },
          true);
      const std::lock_guard lock(rig.mutex);
      expect_delivery(*cameras[index], sent, 100 * seed + index);
    }
  }
}

}  // namespace
}  // namespace tessera::test::batch_faults
