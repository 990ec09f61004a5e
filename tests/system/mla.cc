// The elements on the simulated MLA.

#include "descriptors.h"
#include "pipeline.h"
#include "simulated_mla.h"

namespace tessera::test {
namespace {

namespace mla = simulated_mla;

const std::string source =
    "videotestsrc pattern=ball ! capsfilter name=camera "
    "caps=video/x-raw,format=RGB,width=80,height=60 ! ";
const std::string main_job = source + ops[0];

TEST(the_device_reads_what_the_host_back_end_writes) {
  mla::configure_faults({.interrupts = true});
  for (const char* op : ops) {
    Pipeline device(source + op + " backend=mla");
    Pipeline host(source + op + " backend=host");
    for (int frame = 0; frame < 8; ++frame) {
      const std::vector<std::byte> expected = to_bytes(host.pull_buffer().get());
      const auto tensor = device.pull_buffer();
      EXPECT(gst_buffer_get_size(tensor.get()) == expected.size(), op);
      EXPECT(mla::read_as_device(fd_of(tensor.get()), expected.size()) == expected, op);
    }
    EXPECT(device.active_backend() == "mla" && host.active_backend() == "host");
  }
  const mla::Statistics after = mla::statistics();
  EXPECT(after.violations.empty(), text::join(after.violations, ", "));
  EXPECT(after.open_files == 0);
}

TEST(auto_takes_the_device_only_for_its_layouts) {
  const auto choice = [](const std::string& line) {
    Pipeline pipeline(line);
    pipeline.pull();
    return pipeline.active_backend();
  };
  mla::configure_faults({});
  EXPECT(choice(main_job) == "mla");
  EXPECT(choice(source + "preproc name=op type=int8") == "host");
  mla::configure_faults({.abi_version = 1});
  EXPECT(choice(main_job) == "host");
  expect_error("ABI version 1", [&] { choice(main_job + " backend=mla"); });
}

TEST(small_dmabufs_reach_every_consumer_of_a_tee) {
  mla::configure_faults({});
  // filesink keeps 64 KiB of buffers, and the leaky queue keeps all that its slow consumer leaves.
  Pipeline pipeline(
      "videotestsrc num-buffers=90 ! preproc name=op width=32 height=32 type=int8 "
      "layout=mla:32x32x3 "
      "! tee name=t ! queue ! filesink location=/dev/null "
      "t. ! queue leaky=downstream ! appsink max-buffers=1 wait-on-eos=false t. ! queue");
  int frame_count = 0;
  while (pipeline.pull()) ++frame_count;
  EXPECT(frame_count == 90 && pipeline.active_backend() == "mla", frame_count);
}

TEST(an_absent_device_fails_the_change_to_paused) {
  mla::configure_faults({.present = false, .heaps = std::vector<std::string>{}});
  Pipeline pipeline(main_job + " backend=mla", false);
  EXPECT(gst_element_set_state(pipeline["op"], GST_STATE_PAUSED) == GST_STATE_CHANGE_FAILURE);
  expect_error("backend mla is unavailable", [&] { pipeline.throw_bus_error(); });
}

TEST(a_new_camera_size_keeps_the_fds) {
  mla::configure_faults({});
  const size_t before = mla::statistics().allocations;
  Pipeline pipeline(main_job + " max-buffers=4");
  // Otherwise the capsfilter rejects caps that the source selected just before a change.
  gst_util_set_object_arg(G_OBJECT(pipeline["camera"]), "caps-change-mode", "delayed");
  for (const int width : {64, 128, 96}) {
    pipeline.pull();
    const std::string caps = text::concat("video/x-raw,format=NV12,height=48,width=", width);
    gst_util_set_object_arg(G_OBJECT(pipeline["camera"]), "caps", caps.c_str());
    for (int frame = 0; frame < 10; ++frame) pipeline.pull();
  }
  EXPECT(mla::statistics().allocations - before <= 4);
}

TEST(a_fault_in_mid_stream_reaches_the_bus_and_a_restart_recovers) {
  const std::pair<mla::FaultConfig, const char*> faults[] = {
      {{.max_buffers = 6}, "Cannot allocate memory"},
      {{.failure = EHOSTDOWN}, "the device has failed"},
      {{.sync_start_failure = EIO}, "cannot sync the cache"},
      {{.sync_end_failure = EIO}, "cannot sync the cache"},
  };
  for (const auto& [fault_config, message] : faults) {
    mla::configure_faults({});
    Pipeline pipeline(main_job + " backend=mla");
    pipeline.pull();
    mla::configure_faults(fault_config);
    expect_error(message, [&] { pipeline.pull_and_hold(12); });
    pipeline.stop();
    mla::configure_faults({});
    pipeline.play();
    pipeline.pull_and_hold(12);
  }
  EXPECT(mla::statistics().open_files == 0);
}

TEST(stopping_ends_a_wait_on_the_pool_and_held_tensors_stay_valid) {
  mla::configure_faults({});
  Pipeline pipeline(main_job + " max-buffers=2");
  const auto first = pipeline.pull_buffer();
  const auto second = pipeline.pull_buffer();
  const std::vector<std::byte> before = to_bytes(second.get());
  pipeline.stop();
  EXPECT(to_bytes(second.get()) == before && mla::statistics().open_buffers == 2);
}

TEST(the_device_reads_a_batch_and_its_images_keep_its_fd) {
  mla::configure_faults({});
  const std::string job = "preproc width=96 height=64 type=int8 layout=mla:32x32x3 backend=host";
  Pipeline host(source + job);
  const std::vector<std::byte> image = to_bytes(host.pull_buffer().get());
  std::vector<std::byte> expected = image;
  expected.append_range(image);
  const std::string batches = text::concat(
      "videotestsrc pattern=ball num-buffers=1 ! video/x-raw,format=RGB,width=80,height=60 ! ", job,
      " ! tee name=t t. ! queue ! op.sink_0 t. ! queue ! op.sink_1 ",
      "tensorbatch name=op timeout=100000");
  Pipeline device(batches);
  const auto batch = device.pull_buffer();
  EXPECT(device.active_backend() == "mla");
  EXPECT(mla::read_as_device(fd_of(batch.get()), expected.size()) == expected);

  Pipeline split(batches + " ! tensorunbatch name=u u.src_0 ! queue ! fakesink u.src_1 ! queue");
  const auto second = split.pull_buffer();
  GstMemory* memory = gst_buffer_peek_memory(second.get(), 0);
  EXPECT(gst_is_dmabuf_memory(memory) && memory->offset == image.size());
  EXPECT(to_bytes(second.get()) == image);
  EXPECT(mla::statistics().violations.empty(), text::join(mla::statistics().violations, ", "));
}

}  // namespace
}  // namespace tessera::test
