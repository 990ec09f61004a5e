// Faults that users of similar tools have reported.
#include "elements/harness.h"

namespace tessera::test {
namespace {

/// Each leaves the pixels of RGB or grey video as they are.
const char* const copiers[] = {"quanttess type=uint8", "permute permutation=0,1,2,3",
                               "preproc type=uint8"};

std::string gray(std::string_view launch) {
  return text::concat(launch, launch.starts_with("preproc") ? " channel-order=gray" : "");
}

std::vector<double> map_box(const Buffer& tensor, std::array<double, 4> box) {
  const std::vector<double> m = geometry(tensor, "matrix");
  return {m[0] * box[0] + m[1] * box[1] + m[2], m[3] * box[0] + m[4] * box[1] + m[5],
          m[0] * box[2] + m[1] * box[3] + m[2], m[3] * box[2] + m[4] * box[3] + m[5]};
}

}  // namespace

TEST(row_padding_stays_out_of_the_tensor) {
  Bytes frame(32, 0xEE);
  const Bytes pixels = ramp(30);
  std::copy_n(pixels.begin(), 15, frame.begin());
  std::copy_n(pixels.begin() + 15, 15, frame.begin() + 16);
  for (const char* launch : copiers) {
    expect_values(Harness(launch, video_caps("RGB", 5, 2)).convert(frame), pixels, 0, launch);
  }
}

TEST(frames_of_odd_width_are_all_released) {
  const std::string caps = video_caps("RGB", 1921, 8);
  const Buffer frame = make_buffer(noise(frame_bytes(caps)));
  for (const char* launch : {"quanttess", "permute", "preproc", "histogram"}) {
    Harness harness(launch, caps);
    for (int i = 0; i < 1000; ++i) {
      const Buffer output = harness.convert(gst::ref(frame.get()));
      EXPECT(gst_buffer_is_writable(frame.get()) && gst_buffer_is_all_memory_writable(frame.get()));
    }
  }
}

TEST(strides_in_the_meta_do_not_shear_the_picture) {
  const std::string caps = video_caps("I420", 1456, 1088);
  const Bytes packed = noise(frame_bytes(caps));
  Bytes padded;
  std::vector<PlaneAt> planes;
  const uint8_t* from = packed.data();
  for (const int shift : {0, 1, 1}) {
    planes.push_back({padded.size(), 1472 >> shift});
    for (int y = 0; y < 1088 >> shift; ++y, from += 1456 >> shift) {
      padded.insert(padded.end(), from, from + (1456 >> shift));
      padded.insert(padded.end(), 16 >> shift, 0xEE);
    }
  }
  for (const char* launch : {"preproc width=320 height=320", "histogram"}) {
    Harness harness(launch, caps);
    const Buffer output = harness.convert(
        with_video_meta(make_buffer(padded), GST_VIDEO_FORMAT_I420, 1456, 1088, planes));
    EXPECT(read_as(output) == harness.convert(packed), launch);
  }
}

TEST(rows_tighter_than_the_default_stride_are_accepted) {
  for (const char* launch : copiers) {
    Harness harness(gray(launch), video_caps("GRAY8", 5, 2));
    const Buffer output = harness.convert(
        with_video_meta(make_buffer(ramp(10)), GST_VIDEO_FORMAT_GRAY8, 5, 2, {{0, 5}}));
    expect_values(read_as(output), ramp(10), 0, launch);
  }
}

TEST(planes_in_separate_memories_are_read_in_place) {
  const Bytes frame = noise(24);
  Bytes luma(64, 0xEE);
  Bytes chroma = luma;
  luma.insert(luma.end(), frame.begin(), frame.begin() + 16);
  chroma.insert(chroma.end(), frame.begin() + 16, frame.end());
  const Buffer planes = with_video_meta(join(make_fd_buffer(luma), make_fd_buffer(chroma)),
                                        GST_VIDEO_FORMAT_NV12, 4, 4, {{64, 4}, {80 + 64, 4}});
  for (const char* launch : {"preproc", "histogram"}) {
    Harness harness(launch, video_caps("NV12", 4, 4));
    EXPECT(read_as(harness.convert(gst::ref(planes.get()))) == harness.convert(frame), launch);
    EXPECT(gst_buffer_n_memory(planes.get()) == 2);
  }
}

TEST(the_crop_is_honoured) {
  const Bytes block{18, 19, 20, 21, 26, 27, 28, 29, 34, 35, 36, 37, 42, 43, 44, 45};
  for (const char* launch : copiers) {
    // Caps may give the size of the stored frame, or of the crop.
    for (const int side : {8, 4}) {
      Harness harness(gray(launch), video_caps("GRAY8", side, side));
      Buffer frame = make_buffer(ramp(64));
      if (side == 4)
        frame = with_video_meta(std::move(frame), GST_VIDEO_FORMAT_GRAY8, 8, 8, {{0, 8}});
      expect_values(read_as(harness.convert(with_crop(std::move(frame), 2, 2, 4, 4))), block, 0,
                    launch);
      harness.expect_fields("dimensions=1:4:4:1");
    }
  }
}

TEST(the_matrix_is_the_one_that_the_caps_name) {
  for (const auto& [name, rgb] :
       {std::pair("bt601", Bytes{197, 107, 74}), {"bt709", {206, 114, 71}}}) {
    const std::string caps = video_caps("Y444", 1, 1, text::concat(",colorimetry=", name));
    Harness harness("preproc type=uint8", caps);
    expect_values(read_as(harness.convert(flat_frame(caps, {128, 100, 170}))), rgb, 1, name);
  }
}

TEST(the_border_is_grey_and_quantised) {
  Harness harness("preproc width=4 height=4 type=int8", video_caps("RGB", 4, 2));
  std::vector<int8_t> expected(48, -14);
  std::fill_n(expected.begin() + 12, 24, 127);
  expect_values(harness.convert<int8_t>(Bytes(24, 255)), expected);
}

TEST(the_border_is_on_the_right_side) {
  for (const auto& [resize, top] : {std::pair("letterbox", 140), {"letterbox-corner", 0}}) {
    Harness harness(gray(text::concat("preproc width=640 height=640 type=uint8 resize=", resize)),
                    video_caps("GRAY8", 1920, 1080));
    Bytes expected(640 * 640, 114);
    std::fill_n(expected.begin() + top * 640, 360 * 640, 255);
    EXPECT(harness.convert(Bytes(1920 * 1080, 255)) == expected, resize);
  }
}

TEST(boxes_map_back_through_a_letterbox) {
  Harness harness("preproc width=640 height=640", video_caps("GRAY8", 1920, 1080));
  expect_values(map_box(harness.convert(make_buffer(Bytes(1920 * 1080))), {100, 200, 300, 400}),
                {300, 180, 900, 780}, 1e-9);
}

TEST(each_axis_has_its_own_gain) {
  Harness harness("preproc width=100 height=100 resize=stretch", video_caps("GRAY8", 200, 100));
  expect_values(map_box(harness.convert(make_buffer(Bytes(200 * 100))), {10, 10, 50, 50}),
                {20, 10, 100, 50}, 1e-9);
}

TEST(imagenet_normalization_of_white_is_exact) {
  for (const auto& [format, white] :
       {std::pair("RGB", Bytes{255, 255, 255}), {"NV12", {235, 128, 128}}}) {
    const std::string caps = video_caps(format, 4, 4);
    Harness harness("preproc width=1 height=1 mean=0.485,0.456,0.406 std=0.229,0.224,0.225", caps);
    expect_values(read_as<float>(harness.convert(flat_frame(caps, white))),
                  {2.2489, 2.4286, 2.6400}, 2e-3, format);
  }
}

TEST(values_round_and_saturate) {
  Harness harness("quanttess scale=1", tensor_caps("4", "float32"));
  expect_values(harness.convert<int8_t>(Floats{2.7, -2.7, 200, -200}), {3, -3, 127, -128});
}

TEST(the_zero_point_is_added_after_rounding) {
  Harness harness("quanttess scale=1 zero-point=1", tensor_caps("2", "float32"));
  expect_values(harness.convert<int8_t>(Floats{0.5, 1.5}), {1, 3});
}

TEST(a_region_need_not_be_aligned) {
  const std::string caps = video_caps("NV12", 8, 8);
  const Bytes frame = noise(96);
  const Bytes whole = Harness("preproc type=uint8", caps).convert(frame);
  Bytes expected;
  for (int y = 1; y < 4; ++y)
    std::copy_n(&whole[(y * 8 + 1) * 3], 15, std::back_inserter(expected));
  Harness harness("preproc type=uint8 width=5 height=3 batch-size=1", caps);
  expect_values(read_as(harness.convert(with_region(make_buffer(frame), 0, 1, 1, 5, 3))), expected);
}

TEST(the_permutation_is_not_reversed) {
  Harness harness("permute permutation=0,3,1,2", tensor_caps("3:2:2:1", "uint8"));
  expect_values(harness.convert(ramp(12)), {0, 3, 6, 9, 1, 4, 7, 10, 2, 5, 8, 11});
}

TEST(the_size_comes_from_downstream) {
  Harness harness(
      "videotestsrc num-buffers=1 ! preproc ! capsfilter "
      "caps=other/tensors,dimensions=3:224:224:1");
  EXPECT(gst_buffer_get_size(harness.pull().get()) == sizeof(float) * 224 * 224 * 3);
}

TEST(the_shape_is_never_stale) {
  Harness harness("preproc width=160 height=120");
  const auto expect_gain = [&](int gain) {
    const Buffer output = harness.convert(make_buffer(Bytes(160 * 120 * gain * gain)));
    expect_values(map_box(output, {0, 0, 160, 120}), {0, 0, 160.0 * gain, 120.0 * gain});
    expect_values(geometry(output, "source-width"), {160.0 * gain});
  };
  harness.set_input_caps(video_caps("GRAY8", 640, 480));
  expect_gain(4);
  harness.set_input_caps(video_caps("GRAY8", 320, 240));
  expect_gain(2);
  harness.restart(video_caps("GRAY8", 640, 480));
  expect_gain(4);
}

TEST(frames_flow_while_downstream_holds_eight) {
  for (const std::string bound : {"", " max-buffers=9"}) {
    Harness harness("preproc" + bound, video_caps("GRAY8", 4, 4));
    std::array<Buffer, 8> held;
    for (size_t i = 0; i < 100; ++i) held[i % 8] = harness.convert(make_buffer(ramp(16)));
  }
}

TEST(one_buffer_is_enough_for_a_sink_that_keeps_its_last_sample) {
  for (const std::string between : {"", "queue ! "}) {
    const std::string line =
        "videotestsrc num-buffers=5 ! preproc max-buffers=1 ! " + between + "fakesink";
    const auto pipeline = gst::ref(gst_parse_launch(line.c_str(), nullptr));
    gst_element_set_state(pipeline.get(), GST_STATE_PLAYING);
    const auto end = own(gst_bus_timed_pop_filtered(
        GST_ELEMENT_BUS(pipeline.get()), 60 * GST_SECOND,
        static_cast<GstMessageType>(GST_MESSAGE_EOS | GST_MESSAGE_ERROR)));
    gst_element_set_state(pipeline.get(), GST_STATE_NULL);
    EXPECT(end && GST_MESSAGE_TYPE(end.get()) == GST_MESSAGE_EOS, line);
  }
}

TEST(every_advertised_format_works) {
  for (const char* name : {"quanttess", "permute", "preproc", "histogram"}) {
    const auto pad = own(gst_element_get_static_pad(Harness(name).element(), "sink"));
    const auto all = own(gst_caps_normalize(gst_pad_get_pad_template_caps(pad.get())));
    int formats = 0;
    for (guint i = 0; i < gst_caps_get_size(all.get()); ++i) {
      if (!gst_structure_has_name(gst_caps_get_structure(all.get(), i), "video/x-raw")) continue;
      const auto caps = own(gst_caps_copy_nth(all.get(), i));
      gst_caps_set_simple(caps.get(), "width", G_TYPE_INT, 7, "height", G_TYPE_INT, 5, "framerate",
                          GST_TYPE_FRACTION, 30, 1, nullptr);
      Harness harness(name, own(gst_caps_to_string(caps.get())).get());
      EXPECT(gst_buffer_get_size(
                 harness.convert(make_fd_buffer(noise(sysconf(_SC_PAGESIZE)))).get()) > 0);
      ++formats;
    }
    EXPECT(formats >= 36, name, " has ", formats);
  }
}

TEST(a_tiled_frame_is_not_read_as_linear) {
  for (const char* launch : {"quanttess", "permute", "preproc", "histogram"}) {
    Harness(launch,
            "video/x-raw(memory:DMABuf),format=DMA_DRM,width=4,height=4,framerate=30/1,"
            "drm-format=NV12:0x0100000000000002")
        .expect_rejection(make_buffer(ramp(24)), {"NV12:0x0100000000000002", "linear"});
  }
}

TEST(a_buffer_one_byte_short_gives_no_tensor) {
  for (const char* launch :
       {"quanttess", "permute permutation=0", "histogram", "detessdequant scale=1"}) {
    Harness(launch, tensor_caps("24", "uint8"))
        .expect_rejection(make_buffer(ramp(23)), {"23", "24"});
  }
  for (const char* launch : {"quanttess", "permute", "preproc", "histogram"}) {
    Harness harness(launch, video_caps("RGB", 5, 2));
    EXPECT(harness.push(make_buffer(ramp(31))) == GST_FLOW_OK &&
           harness.count_queued_buffers() == 0);
    EXPECT(harness.get("dropped") == "1", launch);
  }
}

TEST(normalisation_in_the_wrong_units_is_an_error_that_gives_the_right_ones) {
  const Buffer frame = make_buffer(ramp(12));
  Harness("preproc mean=127.5 std=127.5", video_caps("RGB", 4, 1))
      .expect_rejection(frame, {"127.5", "pixel-max=255"});
  for (const std::string name : {"preproc", "quanttess"}) {
    Harness(name + " type=uint8 scale=0.0078125 zero-point=128", video_caps("RGB", 4, 1))
        .expect_rejection(frame, {"mean=", "std="});
  }
}

}  // namespace tessera::test
