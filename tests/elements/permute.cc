#include <gst/base/gstbasetransform.h>

#include "elements/harness.h"

namespace tessera::test {

TEST(reverses_the_axes_by_default) {
  Harness harness("permute", tensor_caps("3:2", "float64"));
  expect_values(harness.convert<double>(std::vector<double>{0, 1, 2, 3, 4, 5}), {0, 3, 1, 4, 2, 5});
  harness.expect_fields("dimensions=2:3 types=float64 layout=");
}

TEST(the_permutation_sets_the_rank_and_may_count_from_the_end) {
  Harness harness("permute permutation=\"(-1, 0)\"", tensor_caps("3:2:1:1", "uint8"));
  expect_values(harness.convert(ramp(6)), {0, 3, 1, 4, 2, 5});
  harness.expect_fields("dimensions=2:3");
}

TEST(names_and_quantisation_follow_their_axes) {
  Harness harness("permute permutation=0,3,1,2",
                  tensor_caps("3:2:1:1", "int8", ",layout=NHWC,scale=1:2:4,channel-axis=C"));
  harness.convert(ramp(6));
  harness.expect_fields("dimensions=2:1:3:1 layout=NCHW scale=1:2:4 channel-axis=1");
}

TEST(makes_video_planar) {
  Harness harness("permute permutation=0,3,1,2", video_caps("xBGR", 2, 1));
  expect_values(harness.convert(ramp(8)), {3, 7, 2, 6, 1, 5});
  harness.expect_fields("types=uint8 layout=NCHW channel-order=rgb");
}

TEST(a_layout_alone_implies_the_permutation) {
  for (const std::string& caps : {video_caps("RGB", 4, 1), tensor_caps("3:4:1:1", "uint8")}) {
    Harness harness("permute layout=NCHW", caps);
    expect_values(harness.convert(ramp(12)), {0, 3, 6, 9, 1, 4, 7, 10, 2, 5, 8, 11});
    harness.expect_fields("dimensions=4:1:3:1 layout=NCHW");
  }
}

TEST(rejects_a_permutation_that_relabels_the_channels) {
  Harness("permute permutation=0,1,2,3 layout=NCHW", video_caps("RGB", 4, 2))
      .expect_rejection(make_buffer(ramp(24)), {"0,1,2,3", "NCHW", "relabel"});
}

TEST(tiles_in_the_same_pass) {
  Harness harness("permute permutation=0,3,1,2 layout=NCHW4c pad-value=9",
                  tensor_caps("3:2:1:1", "uint8"));
  expect_values(harness.convert(ramp(6)), {0, 1, 2, 9, 3, 4, 5, 9});
  harness.expect_fields("media=other/x-tiled-tensors dimensions=2:1:3:1");
}

TEST(takes_a_layout_from_downstream_but_never_renames_axes_for_it) {
  const std::string input = tensor_caps("2:2:2:1", "uint8", ",layout=NHWC");
  Harness tiled("permute permutation=0,3,1,2", input, "other/x-tiled-tensors,layout=NCHW4c");
  EXPECT(tiled.convert(ramp(8)).size() == 16);
  Harness("permute permutation=0,3,1,2", input, "other/tensors,layout=NHWC")
      .expect_rejection(make_buffer(ramp(8)), {"layout=NHWC", "layout=NCHW"});
}

TEST(identity_permutation_is_passthrough) {
  Harness harness("permute permutation=0,3,1,2", tensor_caps("1:3:2:1", "uint8"));
  const Buffer input = make_buffer(ramp(6));
  EXPECT(harness.convert(gst::ref(input.get())) == input);
  EXPECT(gst_base_transform_is_passthrough(GST_BASE_TRANSFORM(harness.element())));
  harness.expect_fields("dimensions=3:2:1:1");

  harness.set("permutation", "0,3,2,1");
  expect_values(harness.convert(ramp(6)), {0, 3, 1, 4, 2, 5});
  EXPECT(!gst_base_transform_is_passthrough(GST_BASE_TRANSFORM(harness.element())));
}

TEST(copies_input_of_another_backend_or_with_padding) {
  Harness host("permute permutation=0 backend=host", tensor_caps("6", "uint8"));
  const Buffer input = make_fd_buffer(ramp(6));
  const Buffer output = host.convert(gst::ref(input.get()));
  EXPECT(output != input && read_as(output) == ramp(6));

  Harness video("permute permutation=0,1,2,3", video_caps("GRAY8", 4, 2));
  expect_values(video.convert(ramp(11)), ramp(8));
  const auto shifted =
      video.convert(with_video_meta(make_buffer(ramp(10)), GST_VIDEO_FORMAT_GRAY8, 4, 2, {{2, 4}}));
  expect_values(read_as(shifted), {2, 3, 4, 5, 6, 7, 8, 9});
}

}  // namespace tessera::test
