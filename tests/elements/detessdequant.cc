#include "elements/harness.h"

namespace tessera::test {

TEST(dequantises_by_the_caps_unless_properties_override_them) {
  Harness harness("detessdequant", tensor_caps("3", "uint8", ",scale=0.5,zero-point=2"));
  expect_values(harness.convert<float>(Bytes{0, 2, 255}), {-1, 0, 126.5});
  harness.expect_fields("types=float32 scale= zero-point=");
  g_object_set(harness.element(), "multiplier", 4.0, "zero-point", 0, nullptr);
  expect_values(harness.convert<float>(Bytes{0, 2, 255}), {0, 0.5, 63.75});
}

TEST(untiles_the_mla_example_to_any_dense_layout) {
  const Bytes tiles = from_hex("22441133 66885577 00000000 00000000");
  Harness harness("detessdequant type=int16", tiled_caps("2:2:1:1", "int16", "mla:1x2x2"));
  expect_values(harness.convert<uint16_t>(tiles), {0x1122, 0x3344, 0x5566, 0x7788});
  harness.expect_fields("media=other/tensors layout=NHWC");
  harness.set("layout", "NCHW");
  expect_values(harness.convert<uint16_t>(tiles), {0x1122, 0x5566, 0x3344, 0x7788});
}

TEST(inverts_quanttess_for_every_layout_kind) {
  Floats values;
  for (const uint8_t byte : noise(2 * 5 * 7 * 19)) values.push_back(byte % 15 - 7);
  for (const char* layout : {"NCHW", "NCHW16c", "NHW16wC", "tenstorrent", "mla:2x3x19",
                             "mla-c16:2x3x8", "mla-cblock:5x2x19"}) {
    for (const char* type : {"int8 scale=0.5 zero-point=3", "int16 scale=0.25", "bfloat16"}) {
      const std::string launch =
          text::concat("quanttess layout=", layout, " type=", type, " ! detessdequant layout=NHWC");
      expect_values(Harness(launch, tensor_caps("19:7:5:2", "float32")).convert<float>(values),
                    values, 0, launch);
    }
  }
}

TEST(takes_several_tensors_in_a_memory_each_or_back_to_back) {
  Harness harness("detessdequant", tiled_caps("1:2:1:1,2:1", "int8,uint8", "mla:1x2x1,",
                                              ",scale=\"2,0.5:0.25\",names=\"a%2Cb,c\""));
  Bytes both = ramp(18);
  for (const bool is_split : {false, true}) {
    const Buffer output = harness.convert(
        is_split ? join(make_buffer(ramp(16)), make_buffer(Bytes{16, 17})) : make_buffer(both));
    EXPECT(gst_buffer_n_memory(output.get()) == 2);
    EXPECT(gst_buffer_peek_memory(output.get(), 0)->size == 8);
    expect_values(read_as<float>(output), {0, 2, 8, 4.25});
  }
  harness.expect_fields("num_tensors=2 dimensions=1:2:1:1,2:1 types=float32,float32 names=a%2Cb,c");
}

TEST(input_layout_restores_what_another_element_dropped_from_the_caps) {
  Harness harness("detessdequant input-layout=NCHW4c scale=1", tensor_caps("2:1:3:1", "uint8"));
  expect_values(harness.convert<float>(ramp(8)), {0, 4, 1, 5, 2, 6});
}

TEST(unscaled_int32_keeps_its_type) {
  Harness harness("detessdequant", tensor_caps("2", "int32", ",scale=1"));
  expect_values(harness.convert<int32_t>(std::vector{16777217, -3}), {16777217, -3});
  harness.expect_fields("types=int32");
}

}  // namespace tessera::test
