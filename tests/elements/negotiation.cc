// Tensor caps in every spelling, in both directions, and chains with no caps filters.
#include "elements/harness.h"

namespace tessera::test {

TEST(reads_every_spelling_of_input_caps) {
  for (const char* fields : {
           "format=static,dimensions=(string)4,types=uint8,framerate=0/1,scale=(string)2",
           "num_tensors=(uint)1,dimensions=4,types=uint8,scale=2",
           "dimensions=4:1:1:1:1:1:1:1,types=UINT8,scale=2.0,zero-point=0",
           "num_tensors=2,dimensions=1:1:1.3:1:1,types=uint8.int8,scale=2",
           "num_tensors=2,dimensions=\"1, 3\",types=\"uint8, int8\",scale=\"2, 2:2:2\"",
       }) {
    Harness harness("detessdequant", text::concat("other/tensors,", fields));
    expect_values(harness.convert<float>(ramp(4)), {0, 2, 4, 6}, 0, fields);
    harness.expect_fields("format=static framerate=0/1");
    const auto caps = harness.output_caps();
    EXPECT(gst_structure_has_field_typed(gst_caps_get_structure(caps.get(), 0), "num_tensors",
                                         G_TYPE_INT));
  }
}

TEST(keeps_rank_unless_downstream_requires_another) {
  for (const char* input : {"3:4:4", "3:4:4:1"}) {
    for (const std::string output : {"", "3:4:4", "3:4:4:1", "3:4:4:1:1:1:1:1"}) {
      Harness harness("quanttess", tensor_caps(input, "uint8"),
                      output.empty() ? "" : "other/tensors,dimensions=" + output);
      expect_values(harness.convert(ramp(48)), ramp(48));
      EXPECT(harness.field("dimensions") == (output.empty() ? input : output));
      harness.expect_fields("layout=");
    }
  }
}

TEST(adopts_the_spellings_of_downstream) {
  Harness harness("detessdequant scale=1", tensor_caps("1,3", "uint8,int8"),
                  "other/tensors,num_tensors=(uint)2,dimensions=1:1:1.3:1:1,types=float16.float16");
  EXPECT(harness.convert(ramp(4)).size() == 8);
  EXPECT(Harness("quanttess", tensor_caps("4", "uint8"), "other/tensors,dimensions=4")
             .convert(ramp(4)) == ramp(4));
}

TEST(links_to_nnstreamers_templates) {
  Harness harness(
      "preproc", video_caps("RGB", 4, 1),
      "other/tensor,framerate=[0/1,2147483647/1]; other/tensors,format={flexible,static},"
      "num_tensors=[1,16],types={int8,float32},framerate=[0/1,2147483647/1]");
  harness.convert(ramp(12));
  harness.expect_fields("media=other/tensors format=static num_tensors=1 types=float32");
}

TEST(preproc_takes_its_settings_from_downstream) {
  for (const auto& [asked, expected] : {
           std::pair("dimensions=3:6:5:1", "layout=NHWC channel-order=rgb"),
           {"dimensions=6:5:3:1", "layout=NCHW"},
           {"dimensions=1:6:5", "layout=NHWC channel-order=gray"},
           {"dimensions=3:3:3:1,layout=NCHW", "types=float32"},
           {"types=uint8", "dimensions=3:8:4:1 scale=0.003921569"},
           {"types={uint8,int8},dimensions={3:2:2:1,3:4:4:1}", "types=uint8 dimensions=3:2:2:1"},
           {"channel-order=bgr,mean=0.5,std=0.25", "layout=NHWC"},
       }) {
    Harness harness("preproc", video_caps("RGB", 8, 4), text::concat("other/tensors,", asked));
    harness.convert(ramp(96));
    harness.expect_fields(expected);
  }
  Harness tiled("preproc", video_caps("GRAY8", 8, 4),
                "other/x-tiled-tensors,layout=NCHW4c,dimensions=2:1:3:1,types=int8,mean=0.5,"
                "std=0.5,scale=0.0078125");
  expect_values(tiled.convert<int8_t>(Bytes(32, 0)), {-128, -128, -128, 0, -128, -128, -128, 0});
}

TEST(quanttess_takes_its_settings_from_downstream) {
  Harness harness("quanttess", tensor_caps("2:3:1:1", "float32"),
                  "other/tensors,types=uint8,layout=NCHW,scale=(string)1:0.5,zero-point=1,"
                  "channel-axis=1");
  expect_values(harness.convert(Floats{1, 2, 3, 4, 5, 6}), {2, 4, 6, 5, 9, 13});
}

TEST(a_planar_shape_implies_nchw) {
  for (const char* launch : {"quanttess", "detessdequant type=uint8"}) {
    Harness harness(launch, tensor_caps("3:2:1:1", "uint8"), "other/tensors,dimensions=2:1:3:1");
    expect_values(harness.convert(ramp(6)), {0, 3, 1, 4, 2, 5});
  }
}

TEST(property_overrides_downstream_even_at_its_default) {
  const Buffer frame = make_buffer(ramp(96));
  const auto expect_rejection = [&](const char* launch, const char* asked, const char* given) {
    Harness(launch, video_caps("RGB", 8, 4), text::concat("other/tensors,", asked))
        .expect_rejection(frame, {asked, given});
  };
  expect_rejection("preproc channel-order=rgb", "channel-order=bgr", "channel-order=rgb");
  expect_rejection("preproc type=float32", "types=int8", "types=float32");
  expect_rejection("preproc width=8", "dimensions=3:6:4:1", "dimensions=3:8:4:1");
  expect_rejection("preproc type=int8 layout=mla:2x2x3", "format=static", "flat=true");
  expect_rejection("preproc", "framerate=15/1", "framerate=30/1");
  expect_rejection("histogram bins=256", "dimensions=16:3:1", "dimensions=256:3:1");
}

TEST(ambiguous_shape_requires_a_layout) {
  Harness("preproc", video_caps("RGB", 8, 4), "other/tensors,dimensions=3:8:3:1")
      .expect_rejection(make_buffer(ramp(96)), {"1x3x8x3", "layout"});
}

TEST(rejects_an_implausible_guess_of_channels_last) {
  for (const auto& [dimensions, channel_count] : {std::pair("8:8:3:1", 3), {"8:8:1:1", 1}}) {
    const std::string caps = tensor_caps(dimensions, "uint8");
    const Bytes input = ramp(64 * channel_count);
    for (const std::string launch :
         {"quanttess layout=NCHW", "permute layout=NCHW", "detessdequant type=uint8 layout=NCHW"}) {
      Harness(launch, caps).expect_rejection(make_buffer(input), {"input-layout"});
      expect_values(Harness(launch + " input-layout=NCHW", caps).convert(input), input, 0, launch);
    }
  }
  for (const char* launch :
       {"quanttess layout=NHWC", "quanttess layout=mla:4x4x3", "histogram", "tensorview"}) {
    Harness(launch, tensor_caps("8:8:3:1", "uint8"))
        .expect_rejection(make_buffer(ramp(192)), {"input-layout"});
  }
}

TEST(caps_filter_propagates_upstream_through_a_chain) {
  for (const auto& [chain, dimensions] : {
           std::pair("quanttess", "3:20:10:1"),
           {"quanttess", "20:10:3:1"},
           {"quanttess layout=NCHW", "20:10:1:1"},
           {"permute permutation=0,3,1,2", "20:10:3:1"},
           {"preproc ! permute permutation=0,3,1,2 ! quanttess scale=0.01", "20:10:3:1"},
           {"preproc type=int8 layout=mla:4x4x3 ! queue ! detessdequant layout=NCHW", "20:10:3:1"},
           {"preproc ! quanttess scale=0.01 layout=NCHW16c ! detessdequant", "20:10:3:1"},
       }) {
    Harness harness(text::concat("videotestsrc num-buffers=1 ! ", chain), "",
                    text::concat("other/tensors,framerate=7/1,dimensions=", dimensions));
    EXPECT(GST_BUFFER_DURATION(harness.pull().get()) == GST_SECOND / 7, chain);
  }
}

TEST(a_filter_can_give_caps_to_a_source_that_has_none) {
  for (const char* asked :
       {"framerate=[0/1,2147483647/1]", "framerate=5/1", "dimensions=4:4:3:1"}) {
    Harness harness(
        "fakesrc num-buffers=1 sizetype=fixed sizemax=48 filltype=pattern ! "
        "other/tensors,dimensions=3:4:4:1,types=uint8 ! quanttess layout=NCHW",
        "", text::concat("other/tensors,", asked));
    EXPECT(read_as(harness.pull()).at(1) == 3, asked);
  }
}

TEST(upstream_keeps_its_order_of_formats) {
  const Harness harness("preproc");
  const auto offered = own(gst_caps_from_string("video/x-raw,format={v210,YUY2,NV12}"));
  const auto taken =
      own(gst_caps_fixate(gst_pad_peer_query_caps(harness.raw()->srcpad, offered.get())));
  EXPECT(g_str_equal(gst_structure_get_string(gst_caps_get_structure(taken.get(), 0), "format"),
                     "YUY2"));
}

TEST(preproc_prefers_color_to_gray) {
  for (const auto& [launch, format] :
       {std::pair("preproc", "NV12"), {"preproc channel-order=gray", "GRAY8"}}) {
    for (const char* formats :
         {"video/x-raw,format={GRAY8,NV12}", "video/x-raw,format=GRAY8; video/x-raw,format=NV12"}) {
      const Harness harness(launch);
      const auto offered = own(gst_caps_from_string(formats));
      const auto taken =
          own(gst_caps_fixate(gst_pad_peer_query_caps(harness.raw()->srcpad, offered.get())));
      EXPECT(g_str_equal(gst_structure_get_string(gst_caps_get_structure(taken.get(), 0), "format"),
                         format),
             launch);
    }
  }
}

// GstBaseTransform answers like this for an inference element whose output is filtered.
TEST(fields_that_downstream_only_prefers_are_ignored) {
  const std::string required = "other/tensors,dimensions=3:4:4:1";
  const Bytes frame = noise(48);
  for (const char* launch : {"preproc type=uint8", "quanttess type=uint8"}) {
    for (const char* preferred :
         {"scale=0.1,zero-point=5", "mean=0.5,std=0.25", "channel-order=bgr", "layout=NCHW"}) {
      Harness harness(launch, video_caps("RGB", 4, 4),
                      text::concat(required, ',', preferred, "; ", required));
      expect_values(harness.convert(frame), frame, 0, preferred);
      harness.expect_fields("scale=0.003921569 channel-order=rgb mean= layout=NHWC");
    }
  }
  Harness harness("preproc", video_caps("RGB", 4, 4), required + ",types=int8; " + required);
  harness.convert(frame);
  harness.expect_fields("types=float32");
}

TEST(reads_nnstreamers_single_tensor_caps_and_padded_shapes) {
  const std::string padded = "4:1:1:1:1:1:1:1:1:1:1:1:1:1:1:1";
  for (const std::string& caps :
       {std::string("other/tensor,dimension=4:1:1:1,type=uint8,framerate=0/1"),
        tensor_caps(padded, "uint8")}) {
    expect_values(Harness("detessdequant scale=2", caps).convert<float>(ramp(4)), {0, 2, 4, 6}, 0,
                  caps);
    for (const char* launch : {"quanttess", "permute", "histogram", "tensorview", "npyenc"}) {
      EXPECT(!Harness(launch, caps).convert(ramp(4)).empty(), launch);
    }
  }
  Harness harness("quanttess", tensor_caps("4", "uint8"), "other/tensors,dimensions=" + padded);
  expect_values(harness.convert(ramp(4)), ramp(4));
  EXPECT(harness.field("dimensions") == padded);
}

TEST(source_pad_answers_a_caps_query_with_its_output_first) {
  for (const auto& [chain, expected] : {
           std::pair("preproc width=6 height=4 type=int8",
                     "other/tensors,dimensions=3:6:4:1,types=int8"),
           {"video/x-raw,format=RGB,width=6,height=4 ! permute layout=NCHW",
            "other/tensors,dimensions=6:4:3:1,types=uint8"},
           {"preproc width=6 height=4 ! quanttess layout=mla:2x2x3",
            "other/x-tiled-tensors,layout=mla:2x2x3"},
       }) {
    const auto pipeline = gst::ref(
        gst_parse_launch(text::concat("videotestsrc ! ", chain, " name=last").c_str(), nullptr));
    const auto last = own(gst_bin_get_by_name(GST_BIN(pipeline.get()), "last"));
    const auto answer =
        own(gst_pad_query_caps(own(gst_element_get_static_pad(last.get(), "src")).get(), nullptr));
    EXPECT(gst_structure_is_subset(gst_caps_get_structure(answer.get(), 0),
                                   own(gst_structure_from_string(expected, nullptr)).get()),
           chain, ": ", own(gst_caps_to_string(answer.get())).get());
  }
}

TEST(autovideoconvert_does_not_select_tessera_elements) {
  for (const char* name : {"preproc", "quanttess", "permute", "histogram", "tensorview"}) {
    const std::string_view klass =
        gst_element_get_metadata(Harness(name).element(), GST_ELEMENT_METADATA_KLASS);
    EXPECT(!(klass.contains("Filter") && klass.contains("Converter") && klass.contains("Video")),
           name);
  }
}

TEST(a_suggested_size_changes_nothing_else_upstream) {
  Harness harness("permute name=first permutation=0,1,2,3 ! quanttess layout=NCHW",
                  tensor_caps("2:2:2:1", "uint8"), "other/tensors,dimensions=2:2:2:1");
  expect_values(harness.convert(ramp(8)), {0, 2, 4, 6, 1, 3, 5, 7});
  const auto pad = own(gst_element_get_static_pad(harness.element("first"), "src"));
  const auto caps = own(gst_pad_get_current_caps(pad.get()));
  EXPECT(!gst_structure_has_field(gst_caps_get_structure(caps.get(), 0), "layout"));
}

TEST(a_chain_carries_names_and_quantisation_with_no_filters) {
  Harness harness(
      "preproc pixel-max=255 ! permute permutation=0,3,1,2 ! quanttess "
      "channel-scales=1,0.5,0.25 check-range=false layout=NCHW16c ! detessdequant layout=NHWC",
      video_caps("RGB", 4, 2));
  const Bytes frame = ramp(24);
  expect_values(harness.convert<float>(frame), {frame.begin(), frame.end()});
  harness.expect_fields("dimensions=3:4:2:1 layout=NHWC channel-order=rgb");
}

TEST(renegotiates_on_downstream_reconfigure) {
  Harness harness("preproc", video_caps("RGB", 8, 4), "other/tensors,dimensions=3:2:2:1");
  EXPECT(harness.convert(ramp(96)).size() == 48);
  gst_harness_set_sink_caps_str(harness.raw(), "other/tensors,dimensions=5:4:3:1,types=uint8");
  EXPECT(harness.convert(ramp(96)).size() == 60);
}

}  // namespace tessera::test
