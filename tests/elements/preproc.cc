#include "tessera/ops/preproc.h"

#include "elements/harness.h"
#include "support/reference_preproc.h"

namespace tessera::test {
namespace {

namespace op = ops::preproc;

/// What the kernel makes of an NV12 frame of 32x24, with no element in the way.
Bytes run_kernel(const Bytes& nv12, op::Params params) {
  params.input.format = &pixel_format("NV12");
  params.input.width = 32;
  params.input.height = 24;
  const op::Plan plan(params);
  const auto memory = std::as_bytes(std::span(nv12));
  const std::array<FrameView::Plane, 2> planes{{{memory, 32}, {memory.subspan(32 * 24), 32}}};
  Bytes output(plan.output_requirements().bytes);
  op::run(plan, FrameView(params.input, planes),
          {plan.output(), std::as_writable_bytes(std::span(output))},
          Memory(plan.workspace_requirements()).bytes());
  return output;
}

std::string make_bayer_caps(std::string_view format, int width, int height) {
  return text::concat("video/x-bayer,framerate=30/1,format=", format, ",width=", width,
                      ",height=", height);
}

Buffer gray_ramp() { return make_buffer(ramp(64)); }

}  // namespace

TEST(each_property_and_caps_field_reaches_the_kernel) {
  struct Case {
    const char* properties;
    const char* caps;
    void (*change)(op::Params&);
  };
  using enum Colorimetry::Matrix;
  const Case cases[] = {
      {"", "", [](auto&) {}},
      {"resize=Letterbox-Corner", "", [](auto& p) { p.resize = op::Resize::letterbox_corner; }},
      {"resize=stretch", "", [](auto& p) { p.resize = op::Resize::stretch; }},
      {"resize=crop crop-fraction=0.5", "",
       [](auto& p) { p.resize = op::Resize::crop, p.crop_fraction = 0.5; }},
      {"interpolation=nearest", "", [](auto& p) { p.interpolation = op::Interpolation::nearest; }},
      {"interpolation=area", "", [](auto& p) { p.interpolation = op::Interpolation::area; }},
      {"interpolation=bicubic", "", [](auto& p) { p.interpolation = op::Interpolation::bicubic; }},
      {"interpolation=antialias", "",
       [](auto& p) { p.interpolation = op::Interpolation::antialias; }},
      {"interpolation=antialias-bicubic", "",
       [](auto& p) { p.interpolation = op::Interpolation::antialias_bicubic; }},
      {"border-color=1,2.5,3", "", [](auto& p) { p.border_color = {1, 2.5, 3}; }},
      {"size-multiple=8", "", [](auto& p) { p.size_multiple = 8; }},
      {"border=0", "", [](auto& p) { p.border = 0; }},
      {"channel-order=BGR", "", [](auto& p) { p.channel_order = ChannelOrder::bgr; }},
      {"pixel-max=255 mean=1,2,3 std=4", "",
       [](auto& p) { p.pixel_max = 255, p.mean = {1, 2, 3}, p.std = {4}; }},
      {"", ",pixel-aspect-ratio=1/2", [](auto& p) { p.input.pixel_aspect_ratio = 0.5; }},
      {"", ",colorimetry=bt709", [](auto& p) { p.input.colorimetry.matrix = bt709; }},
      {"", ",colorimetry=bt2020", [](auto& p) { p.input.colorimetry.matrix = bt2020; }},
      {"", ",colorimetry=1:4:0:0", [](auto& p) { p.input.colorimetry.full_range = true; }},
      {"", ",chroma-site=mpeg2", [](auto& p) { p.input.colorimetry.cosited_x = true; }},
      {"", ",chroma-site=cosited",
       [](auto& p) { p.input.colorimetry = {bt601, false, true, true}; }},
      {"colorimetry=BT709", ",colorimetry=1:4:0:0",
       [](auto& p) { p.input.colorimetry.matrix = bt709; }},
  };
  const Bytes frame = noise(32 * 36);
  for (const Case& one : cases) {
    op::Params params{.input = {}, .width = 14, .height = 14};
    one.change(params);
    Harness harness(text::concat("preproc width=14 height=14 ", one.properties),
                    video_caps("NV12", 32, 24, one.caps));
    EXPECT(harness.convert(frame) == run_kernel(frame, params), one.properties, one.caps);
  }
}

TEST(the_main_job_is_within_tolerance_of_the_reference) {
  const Bytes frame = noise(1920 * 1620);
  Harness harness("preproc width=640 height=640 type=int8 layout=mla:32x128x3 ! detessdequant",
                  video_caps("NV12", 1920, 1080));
  const Floats actual = harness.convert<float>(frame);

  const op::Params params{
      {&pixel_format("NV12"), 1920, 1080, {}, Colorimetry::usual_for(1080)}, 640, 640};
  const auto memory = std::as_bytes(std::span(frame));
  const std::array<FrameView::Plane, 2> planes{
      {{memory, 1920}, {memory.subspan(1920 * 1080), 1920}}};
  const auto expected = reference::preproc_levels(params, FrameView(params.input, planes));
  EXPECT(actual.size() == expected.size());
  reference::Deviation deviation;
  for (size_t i = 0; i < actual.size(); ++i) deviation.add(actual[i] * 255 - expected[i]);
  EXPECT(deviation.is_within_tolerance(), deviation.worst, ' ', deviation.mean());
}

TEST(finds_each_component_where_gstreamer_puts_it) {
  for (const PixelFormat& format : all_pixel_formats()) {
    // videotestsrc has Bayer formats of over 8 bits only since GStreamer 1.24.
    if (format.is_bayer() && format.depth > 8) continue;
    const std::string caps =
        format.is_bayer() ? make_bayer_caps(format.name, 8, 6) : video_caps(format.name, 7, 5);
    Harness harness(
        "videotestsrc num-buffers=1 pattern=solid-color foreground-color=0xFFC86432 ! " + caps +
        " ! preproc width=1 height=1 resize=stretch type=uint8");
    const Bytes actual = read_as(harness.pull());
    if (format.model == PixelFormat::Model::gray) {
      expect_values(actual, {123, 123, 123}, 2, format.name);
    } else {
      expect_values(actual, {200, 100, 50}, 2, format.name);
    }
  }
}

TEST(deep_bayer_has_its_samples_in_the_low_bits_of_padded_rows) {
  const std::string launch = "preproc width=1 height=1 pixel-max=1023";
  // Red is 1023, the greens are 256 and 2, and blue is 5. A row is padded to 4 pixels.
  expect_values(Harness(launch, make_bayer_caps("rggb10le", 2, 2))
                    .convert<float>(from_hex("ff03 0001 ffff ffff 0200 0500 ffff ffff")),
                {1023, 129, 5}, 1e-3);
  expect_values(Harness(launch, make_bayer_caps("gbrg10be", 2, 2))
                    .convert<float>(from_hex("0100 0005 ffff ffff 03ff 0002 ffff ffff")),
                {1023, 129, 5}, 1e-3);
}

TEST(bayer_rows_follow_a_video_meta_and_are_not_guessed_without_one) {
  const std::string launch = "preproc width=1 height=1 type=uint8";
  const Bytes frame{10, 20, 0, 0, 0, 40, 50, 0, 0, 0};
  for (const GstVideoFormat format : {GST_VIDEO_FORMAT_ENCODED, GST_VIDEO_FORMAT_GRAY8}) {
    Harness harness(launch, make_bayer_caps("bggr", 2, 2));
    expect_values(
        read_as(harness.convert(with_video_meta(make_buffer(frame), format, 2, 2, {{0, 5}}))),
        {50, 30, 10});
  }
  Harness(launch, make_bayer_caps("bggr", 2, 2))
      .expect_rejection(make_buffer(frame), {"10 bytes", "padded"});
  Harness(launch, make_bayer_caps("bggr", 1, 2))
      .expect_rejection(make_buffer(ramp(8)), {"1x2", "at least 2x2"});
}

TEST(a_camera_is_asked_for_processed_video_before_bayer) {
  const Harness harness("preproc");
  const auto offers =
      own(gst_caps_from_string("video/x-bayer,format=rggb; video/x-raw,format=NV12"));
  const auto answer = own(gst_pad_peer_query_caps(harness.raw()->srcpad, offers.get()));
  EXPECT(gst_caps_get_size(answer.get()) == 2);
  EXPECT(gst_structure_has_name(gst_caps_get_structure(answer.get(), 0), "video/x-raw"));
}

TEST(short_side_and_long_side_follow_the_upright_image) {
  Harness harness("preproc short-side=8 long-side=12 video-direction=90r",
                  video_caps("GRAY8", 32, 16));
  harness.convert(noise(512));
  harness.expect_fields("dimensions=3:6:12:1");
  harness.set("long-side", "0");
  harness.convert(noise(512));
  harness.expect_fields("dimensions=3:8:16:1");
}

TEST(tall_frames_are_bt709_when_the_caps_do_not_say) {
  for (const auto& [height, red] : {std::pair(576, 197), {578, 206}, {2160, 206}}) {
    const std::string caps = video_caps("I420", 2, height);
    Harness harness("preproc type=uint8", caps);
    const int actual = read_as(harness.convert(flat_frame(caps, {128, 100, 170})))[0];
    EXPECT(std::abs(actual - red) <= 1, height, " rows give ", actual);
  }
}

TEST(describes_its_output_in_the_caps) {
  Harness harness(
      "preproc width=4 height=2 pixel-max=255 mean=127.5 std=51 channel-order=bgr "
      "type=int8 scale=0.02 layout=NCHW",
      video_caps("RGB", 4, 4));
  harness.convert(ramp(48));
  harness.expect_fields(
      "format=static num_tensors=1 dimensions=4:2:3:1 types=int8 layout=NCHW "
      "scale=0.02 channel-order=bgr mean=0.5:0.5:0.5 std=0.2:0.2:0.2 framerate=30/1");
}

TEST(a_crop_that_moves_needs_no_new_caps) {
  Harness harness("preproc type=uint8 channel-order=gray", video_caps("GRAY8", 2, 1));
  for (const uint8_t x : {0, 5, 3}) {
    const Buffer output = harness.convert(with_crop(
        with_video_meta(gray_ramp(), GST_VIDEO_FORMAT_GRAY8, 8, 8, {{0, 8}}), x, 2, 2, 1));
    expect_values(read_as(output), {uint8_t(16 + x), uint8_t(17 + x)});
    expect_values(geometry(output, "matrix"), {1, 0, 0, 0, 1, 0});
    expect_values(geometry(output, "source-width"), {2});
  }
  EXPECT(harness.take_events(GST_EVENT_CAPS).size() == 1);
}

TEST(every_region_comes_out_in_order_and_a_short_batch_is_border) {
  Harness harness("preproc width=2 height=1 batch-size=2 type=uint8 channel-order=gray border=200",
                  video_caps("GRAY8", 8, 8));
  Buffer frame = gray_ramp();
  for (int id = 0; id < 5; ++id) frame = with_region(std::move(frame), 10 + id, id, id, 2, 1);
  GST_BUFFER_PTS(frame.get()) = GST_SECOND;
  GST_BUFFER_FLAG_SET(frame.get(), GST_BUFFER_FLAG_DISCONT);
  EXPECT(harness.push(std::move(frame)) == GST_FLOW_OK && harness.count_queued_buffers() == 3);
  harness.expect_fields("dimensions=1:2:1:2");

  const Buffer batches[] = {harness.pull(), harness.pull(), harness.pull()};
  expect_values(read_as(batches[0]), {0, 1, 9, 10});
  expect_values(read_as(batches[1]), {18, 19, 27, 28});
  expect_values(read_as(batches[2]), {36, 37, 200, 200});
  expect_values(geometry(batches[1], "roi-id"), {12, 13});
  expect_values(geometry(batches[1], "matrix"), {1, 0, 2, 0, 1, 2, 1, 0, 3, 0, 1, 3});
  expect_values(geometry(batches[2], "count"), {1});
  for (const Buffer& batch : batches) {
    EXPECT(GST_BUFFER_PTS(batch.get()) == GST_SECOND);
    EXPECT(GST_BUFFER_IS_DISCONT(batch.get()) == (&batch == batches));
  }
}

TEST(regions_are_clipped_and_keep_their_batch_index) {
  Harness harness("preproc width=2 height=1 batch-size=3 type=uint8 channel-order=gray",
                  video_caps("GRAY8", 8, 8));
  const Buffer output = harness.convert(with_region(
      with_region(with_region(gray_ramp(), 1, 6, 7, 50, 50), 2, 20, 20, 4, 4), 3, -3, 1, 5, 1));
  expect_values(read_as(output), {62, 63, 114, 114, 8, 9});
  expect_values(geometry(output, "roi-id"), {1, 2, 3});
}

TEST(a_frame_with_no_region_of_the_type_gives_a_gap) {
  Harness harness("preproc width=1 height=1 batch-size=1 roi-type=face type=uint8",
                  video_caps("GRAY8", 8, 8));
  Buffer frame = with_region(gray_ramp(), 1, 0, 0, 1, 1, "car");
  GST_BUFFER_PTS(frame.get()) = GST_SECOND;
  EXPECT(harness.push(gst::ref(frame.get())) == GST_FLOW_OK && harness.count_queued_buffers() == 0);
  const auto gaps = harness.take_events(GST_EVENT_GAP);
  GstClockTime time = 0;
  gst_event_parse_gap(gaps.at(0).get(), &time, nullptr);
  EXPECT(time == GST_SECOND && harness.get("dropped") == "0" && harness.take_warnings().empty());

  const Buffer output = harness.convert(with_region(std::move(frame), 2, 3, 0, 1, 1, "face"));
  expect_values(read_as(output), {3, 3, 3});
  EXPECT(harness.count_queued_buffers() == 0);
}

TEST(geometry_meta_propagates_through_a_chain) {
  Harness harness(
      "preproc width=4 height=4 ! permute permutation=0,3,1,2 ! quanttess scale=0.01 "
      "layout=NCHW16c ! queue ! detessdequant ! histogram",
      video_caps("GRAY8", 8, 4));
  const Buffer output = harness.convert(make_buffer(ramp(32)));
  expect_values(geometry(output, "matrix"), {2, 0, 0, 0, 2, -2});
  expect_values(geometry(output, "roi-id"), {-1});
  expect_values(geometry(output, "source-height"), {4});

  // GStreamer 1.24 and later serialise a custom meta as this text.
  const GstStructure* fields = gst_custom_meta_get_structure(
      gst_buffer_get_custom_meta(output.get(), "TesseraGeometryMeta"));
  const auto text = own(gst_structure_serialize(fields, GST_SERIALIZE_FLAG_NONE));
  EXPECT(gst_structure_is_equal(own(gst_structure_from_string(text.get(), nullptr)).get(), fields));
}

TEST(a_set_size_keeps_caps_and_memory_when_the_camera_changes) {
  Harness harness("preproc width=8 height=8 max-buffers=1", video_caps("NV12", 16, 16));
  const auto memory_of_next = [&](const std::string& caps) {
    harness.set_input_caps(caps);
    const Buffer output = harness.convert(make_buffer(noise(frame_bytes(caps))));
    return std::pair(gst::ref(output->pool), gst_buffer_peek_memory(output.get(), 0));
  };
  const auto first = memory_of_next(video_caps("NV12", 16, 16));
  EXPECT(memory_of_next(video_caps("YUY2", 40, 10)) == first);
  harness.set("border", "0");
  EXPECT(memory_of_next(video_caps("RGB", 7, 9)) == first);
  EXPECT(harness.take_events(GST_EVENT_CAPS).size() == 1);
}

TEST(sizes_round_with_ties_to_even) {
  Harness harness("preproc width=640 height=640 type=uint8 channel-order=gray",
                  video_caps("GRAY8", 1280, 853));
  Bytes expected(640 * 640, 114);
  std::fill_n(expected.begin() + 107 * 640, 426 * 640, 255);
  EXPECT(harness.convert(Bytes(1280 * 853, 255)) == expected);
}

TEST(an_unset_side_follows_the_display_aspect_ratio) {
  for (const auto& [launch, caps, dimensions] : {
           std::tuple("preproc width=640", video_caps("GRAY8", 1920, 1080), "3:640:360:1"),
           {"preproc height=360", video_caps("GRAY8", 1920, 1080), "3:640:360:1"},
           {"preproc width=640", video_caps("GRAY8", 1280, 853), "3:640:426:1"},
           {"preproc", video_caps("GRAY8", 720, 576, ",pixel-aspect-ratio=64/45"), "3:1024:576:1"},
           {"preproc resize=stretch", video_caps("GRAY8", 720, 576, ",pixel-aspect-ratio=64/45"),
            "3:720:576:1"},
           {"preproc", video_caps("GRAY8", 8, 4, ",pixel-aspect-ratio=0/1"), "3:8:4:1"},
       }) {
    Harness harness(text::concat(launch, " type=uint8"), caps);
    const Bytes output = harness.convert(Bytes(frame_bytes(caps), 255));
    EXPECT(harness.field("dimensions") == dimensions, launch, ": ", harness.field("dimensions"));
    EXPECT(std::ranges::min(output) == 255, launch);
  }
}

TEST(warns_at_the_end_if_no_frame_had_a_region) {
  for (const bool has_region : {false, true}) {
    Harness harness("preproc batch-size=4", video_caps("GRAY8", 8, 8));
    harness.push(gray_ramp());
    if (has_region) harness.convert(with_region(gray_ramp(), 1, 0, 0, 2, 2));
    harness.send(gst_event_new_eos());
    const auto warnings = harness.take_warnings();
    EXPECT(warnings.size() == (has_region ? 0 : 1));
    EXPECT(has_region || warnings[0].contains("batch-size=4 makes one image for each"));
  }
}

TEST(properties_of_one_call_change_together) {
  Harness harness("preproc", video_caps("GRAY8", 8, 8));
  harness.convert(gray_ramp());
  g_object_freeze_notify(G_OBJECT(harness.element()));
  // This alone would be an error.
  harness.set("mean", "127.5");
  harness.convert(gray_ramp());
  harness.set("pixel-max", "255");
  g_object_thaw_notify(G_OBJECT(harness.element()));
  expect_values({read_as<float>(harness.convert(gray_ramp()))[0]}, Floats{-127.5}, 1e-3);
}

TEST(reads_dmabufs_under_each_kind_of_caps) {
  const Bytes frame = noise(32 * 36);
  const Bytes expected = run_kernel(frame, {});
  for (const char* start : {"video/x-raw,format=NV12", "video/x-raw(memory:DMABuf),format=NV12",
                            "video/x-raw(memory:DMABuf),format=DMA_DRM,drm-format=NV12"}) {
    Harness harness("preproc", text::concat(start, ",width=32,height=24,framerate=30/1"));
    EXPECT(read_as(harness.convert(make_fd_buffer(frame))) == expected, start);
  }
}

TEST(preproc_threads_give_the_same_bytes) {
  const std::string caps = video_caps("NV12", 1920, 1080);
  const Bytes frame = noise(frame_bytes(caps));
  EXPECT(Harness("preproc width=960 height=960 n-threads=3", caps).convert(frame) ==
         Harness("preproc width=960 height=960", caps).convert(frame));
}

}  // namespace tessera::test
