// Where a video frame's samples lie, and which levels they mean.
#include "elements/harness.h"
#include "tessera/tensor/shape.h"

namespace tessera::test {
namespace {

/// Each leaves the pixels of grey video as they are.
constexpr const char* gray_copiers[] = {"quanttess type=uint8", "permute layout=NHWC",
                                        "preproc type=uint8 channel-order=gray"};

/// An I420 frame whose even rows are red and whose odd rows are blue, in BT.601.
Buffer create_two_field_frame(const std::string& caps, guint flags) {
  GstVideoInfo info;
  EXPECT(gst_video_info_from_caps(&info, own(gst_caps_from_string(caps.c_str())).get()));
  constexpr uint8_t colors[2][3] = {{81, 90, 240}, {41, 240, 110}};
  Bytes bytes(info.size);
  for (int plane = 0; plane < 3; ++plane) {
    for (int y = 0; y < GST_VIDEO_INFO_COMP_HEIGHT(&info, plane); ++y) {
      std::fill_n(&bytes[info.offset[plane] + y * info.stride[plane]], info.stride[plane],
                  colors[y % 2][plane]);
    }
  }
  Buffer frame = make_buffer(bytes);
  GST_BUFFER_FLAG_SET(frame.get(), flags);
  return frame;
}

void expect_color(const Buffer& output, const Bytes& color, std::string_view context) {
  const Bytes pixels = read_as(output);
  Bytes expected(pixels.size());
  for (size_t i = 0; i < expected.size(); ++i) expected[i] = color[i % 3];
  expect_values(pixels, expected, 2, context);
}

}  // namespace

TEST(interlaced_frame_is_sampled_from_its_first_field) {
  constexpr guint bottom_first = GST_VIDEO_BUFFER_FLAG_INTERLACED;
  constexpr guint top_first = bottom_first | GST_VIDEO_BUFFER_FLAG_TFF;
  const Bytes red{255, 0, 0};
  const Bytes blue{0, 0, 255};
  for (const auto& [fields, flags, color] : {
           std::tuple("interleaved", 0U, red),
           {"interleaved", top_first, red},
           {"interleaved", bottom_first, blue},
           {"interleaved,field-order=bottom-field-first", 0, blue},
           {"interleaved,field-order=top-field-first", bottom_first, red},
           {"mixed", top_first, red},
           {"mixed", bottom_first, blue},
       }) {
    // With 486 rows, the planes of an interlaced frame are not at the progressive offsets.
    for (const auto& [width, height] : {std::pair(16, 16), {720, 486}}) {
      const std::string caps =
          video_caps("I420", width, height, text::concat(",interlace-mode=", fields));
      Harness harness("preproc type=uint8", caps);
      expect_color(harness.convert(create_two_field_frame(caps, flags)), color, caps);
      harness.expect_fields(text::concat("dimensions=3:", width, ':', height, ":1"));
    }
  }
}

TEST(unflagged_frame_of_a_mixed_stream_is_progressive) {
  Harness harness(gray_copiers[2], video_caps("GRAY8", 4, 4, ",interlace-mode=mixed"));
  const Bytes frame = noise(16);
  expect_values(harness.convert(frame), frame);
}

TEST(rejects_a_padded_frame_with_no_meta) {
  for (const auto& [caps, bytes, layout] : {
           std::tuple(video_caps("I420", 1456, 1088), 1472 * 1088 * 3 / 2,
                      "strides of 1472, 736, 736 bytes"),
           {video_caps("NV12", 1920, 1080), 1920 * 1088 * 3 / 2, "1088 rows"},
           {video_caps("RGB", 300, 300), 304 * 3 * 300, "a stride of 912 bytes"},
           {video_caps("BGRx", 1366, 768), 5504 * 768, "a stride of 5504 bytes"},
       }) {
    for (const char* launch : {"preproc", "histogram"}) {
      Harness(launch, caps).expect_rejection(make_buffer(Bytes(bytes)), {layout, "GstVideoMeta"});
    }
  }
}

TEST(accepts_spare_bytes_after_a_frame) {
  const std::string caps = video_caps("NV12", 1920, 1080);
  EXPECT(!Harness("histogram", caps).convert(Bytes(round_up(frame_bytes(caps), 4096))).empty());
  // Rows after the only plane move no sample.
  EXPECT(
      !Harness("histogram", video_caps("GRAY8", 1920, 1080)).convert(Bytes(1920 * 1088)).empty());
}

TEST(rejects_several_frames_in_one_buffer) {
  for (const char* launch : {"preproc", "quanttess", "permute", "histogram", "npyenc"}) {
    for (const size_t bytes : {1568, 4096}) {
      Harness(launch, video_caps("GRAY8", 28, 28))
          .expect_rejection(make_buffer(Bytes(bytes)), {"frames", "rawvideoparse"});
    }
  }
}

TEST(crop_of_zero_size_is_no_crop) {
  for (const char* launch : gray_copiers) {
    Harness harness(launch, video_caps("GRAY8", 4, 2));
    expect_values(read_as(harness.convert(with_crop(make_buffer(ramp(8)), 0, 0, 0, 0))), ramp(8), 0,
                  launch);
  }
}

TEST(negative_stride_is_read_bottom_up) {
  const auto create_frame = [] {
    return with_video_meta(make_buffer(ramp(12)), GST_VIDEO_FORMAT_GRAY8, 4, 3, {{8, -4}});
  };
  for (const char* launch : gray_copiers) {
    Harness harness(launch, video_caps("GRAY8", 4, 3));
    expect_values(read_as(harness.convert(create_frame())), {8, 9, 10, 11, 4, 5, 6, 7, 0, 1, 2, 3},
                  0, launch);
    expect_values(read_as(harness.convert(with_crop(create_frame(), 1, 1, 1, 2))), {5, 1}, 0,
                  launch);
  }
  Harness histogram("histogram bins=3 range=0,12", video_caps("GRAY8", 4, 3));
  expect_values(read_as<int32_t>(histogram.convert(create_frame())), {4, 4, 4});
}

TEST(video_meta_maps_through_its_own_function) {
  static Bytes surface{0, 1, 2, 3, 0xEE, 0xEE, 4, 5, 6, 7};
  static int map_count = 0;
  for (const char* launch : gray_copiers) {
    Buffer frame =
        with_video_meta(make_buffer(Bytes(8, 0xEE)), GST_VIDEO_FORMAT_GRAY8, 4, 2, {{0, 4}});
    GstVideoMeta* meta = gst_buffer_get_video_meta(frame.get());
    meta->map = [](GstVideoMeta*, guint, GstMapInfo*, void** data, int* stride,
                   GstMapFlags) -> gboolean {
      *data = surface.data();
      *stride = 6;
      return ++map_count;
    };
    meta->unmap = [](GstVideoMeta*, guint, GstMapInfo*) -> gboolean { return map_count--; };
    expect_values(read_as(Harness(launch, video_caps("GRAY8", 4, 2)).convert(std::move(frame))),
                  ramp(8), 0, launch);
    EXPECT(map_count == 0);
  }
}

TEST(limited_range_gray_and_rgb_are_expanded) {
  const Bytes levels{16, 235, 126, 4, 16, 235, 126, 4, 16, 235, 126, 250};
  const Bytes expected{0, 255, 128, 0, 0, 255, 128, 0, 0, 255, 128, 255};
  const std::string gray = video_caps("GRAY8", 12, 1, ",colorimetry=bt601");
  const std::string rgb = video_caps("RGB", 4, 1, ",colorimetry=2:1:0:0");
  for (const auto& [launch, caps] :
       {std::pair(gray_copiers[2], gray),
        {"quanttess type=uint8", gray},
        {"preproc type=uint8 channel-order=gray colorimetry=bt601", video_caps("GRAY8", 12, 1)},
        {"preproc type=uint8", rgb},
        {"quanttess type=uint8", rgb},
        {"permute layout=NHWC ! detessdequant ! quanttess type=uint8", rgb}}) {
    expect_values(Harness(launch, caps).convert(levels), expected, 0, launch);
  }
  expect_values(Harness("preproc type=uint8 colorimetry=sRGB", rgb).convert(levels), levels);
  expect_values(
      Harness("preproc type=uint8 colorimetry=bt709", video_caps("RGB", 4, 1)).convert(levels),
      levels);
}

}  // namespace tessera::test
