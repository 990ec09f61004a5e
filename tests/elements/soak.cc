// Long runs on host memory, with flat memory use and descriptor counts.
#include "elements/batch_rig.h"
#include "elements/fixtures.h"
#include "elements/stand_in_model.h"
#include "support/usage.h"

namespace tessera::test {
namespace {

void expect_frame(Harness& harness, const Stream& stream, int index, const Bytes& expected) {
  const Buffer output = harness.convert(stream.buffer(index));
  EXPECT(GST_BUFFER_PTS(output.get()) == to_timestamp(index));
  EXPECT(gst_buffer_memcmp(output.get(), 0, expected.data(), expected.size()) == 0);
}

TEST(batching_does_not_grow_as_cameras_join_and_leave) {
  BatchRig rig("");
  const BatchRig::Camera& steady = rig.add_camera(0);
  BatchRig::Camera& changing = rig.add_camera(1);
  const std::string caps = tensor_caps("3:2:2:1", "uint8");
  steady.start(caps);
  expect_no_growth("tensorbatch", 2000, [&](int index) {
    changing.start(caps);
    changing.push(make_buffer(ramp(12)), index);
    steady.push(make_buffer(ramp(12)), index);
    rig.release_input(changing);
    rig.wait_until(
        [&] { return changing.count_events(GST_EVENT_EOS) > 0 && steady.count_buffers() > 0; },
        true);
    rig.clear_records();
    rig.link_input(changing);
  });
}

}  // namespace

TEST(memory_is_flat_over_a_million_frames) {
  for (const ElementFixture& fixture : get_fixtures()) {
    const Bytes expected = fixture.expected();
    Harness harness(fixture.launch, fixture.streams[0].caps);
    expect_no_growth(fixture.launch, fixture.soak_frame_count, [&](int index) {
      expect_frame(harness, fixture.streams[0], index, expected);
    });
  }
}

TEST(memory_is_flat_in_the_bins) {
  const std::string caps = video_caps("RGB", 64, 32);
  Harness harness(
      text::concat(
          make_stand_in_bin("detect", "interval=2 preproc::width=16 preproc::height=16 ! track ! "),
          make_stand_in_bin(
              "classify", "roi-type=* interval=3 preproc::width=4 preproc::height=4 ! resultjson")),
      caps);
  set_not_live(harness);
  expect_no_growth("the bins", 50'000, [&](int index) {
    if (index % 500 == 499) harness.restart(caps);
    harness.push(
        make_scene(64, 32, {{std::abs(index % 64 - 32), 4, 24, 24}}, index * 40 * GST_MSECOND));
    const Bytes line = read_as(own(gst_harness_pull(harness.raw())));
    EXPECT(nlohmann::json::parse(line)["objects"].size() == 1);
    harness.take_events(GST_EVENT_CAPS);
    while (own(gst_harness_try_pull_upstream_event(harness.raw()))) continue;
    EXPECT(harness.take_errors().empty());
  });
}

TEST(memory_is_flat_over_renegotiations_and_restarts) {
  for (const ElementFixture& fixture : get_fixtures()) {
    const Bytes expected[] = {fixture.expected(0), fixture.expected(1)};
    Harness harness(fixture.launch);
    expect_no_growth(fixture.launch, 1000, [&](int index) {
      harness.restart(fixture.streams[0].caps);
      expect_frame(harness, fixture.streams[0], index, expected[0]);
      harness.set_input_caps(fixture.streams[1].caps);
      expect_frame(harness, fixture.streams[1], index, expected[1]);
      // The harness and its bus would keep these.
      harness.take_events(GST_EVENT_CAPS);
      while (own(gst_harness_try_pull_upstream_event(harness.raw()))) continue;
      EXPECT(harness.take_errors().empty());
    });
  }
}

}  // namespace tessera::test
