#include "tessera/transfer/tensor_reader.h"

#include "cases.h"

using namespace tessera;
using namespace tessera::test;
using transfer::TensorReader;

namespace {

bool is_same_value(double actual, double expected) {
  return actual == expected || (std::isnan(actual) && std::isnan(expected));
}

TensorSpec make_random_spec(Random& random) {
  using enum Type;
  TensorSpec spec{random.shape(4, random.pick({300, 5000})),
                  random.pick({int8, int8, uint8, int16, int32, int4, float16, bfloat16, float32,
                               float8e5m2, mxfp4, mxfp6e2m3})};
  spec.quantization = random.quantization(spec.shape, spec.type);
  if (type_info(spec.type).is_whole_bytes() && random.one_in(5)) {
    spec.strides = random.strides(spec);
  } else {
    spec.layout = random.layout("NHWC", spec.type);
  }
  return spec;
}

}  // namespace

TEST(slices_and_single_values_match_the_reference) {
  for (int seed = 0; seed < get_case_count(400); ++seed) {
    Random random(seed);
    const TensorSpec spec = make_random_spec(random);
    if (spec.requirements().bytes > 100'000) continue;
    const GuardedBuffer tensor(spec.requirements().bytes);
    std::ranges::copy(random.bytes(tensor.bytes().size()), tensor.bytes().begin());
    const std::vector<double> expected = reference::read_values(spec, tensor.bytes());
    const TensorReader::AxisSet fixed_axes(random.between(0, 15));
    Index weights{};
    Index slice{};
    for (int64_t axis = 3, weight = 1; axis >= 0; weight *= spec.shape[axis--]) {
      weights[axis] = weight;
      if (fixed_axes[axis]) slice[axis] = random.between(0, spec.shape[axis] - 1);
    }
    for_each_target(text::concat("seed ", seed, ", ", spec), [&] {
      const TensorReader reader(spec, fixed_axes, weights, simd::get_hardware_config());
      std::vector<float> values(expected.size());
      reader.read_slice(tensor.bytes().data(), slice, values.data());
      int64_t slice_size = 0;
      for (size_t i = 0; const Index& index : IndexEnumerator(spec.shape)) {
        const auto value = static_cast<float>(expected[i++]);
        if (i % 7 == 1)
          EXPECT(is_same_value(reader.read_value(tensor.bytes().data(), index), value), i);
        int64_t position = 0;
        bool is_in_slice = true;
        for (size_t axis = 0; axis < 4; ++axis) {
          is_in_slice &= !fixed_axes[axis] || index[axis] == slice[axis];
          position += fixed_axes[axis] ? 0 : index[axis] * weights[axis];
        }
        slice_size += is_in_slice;
        EXPECT(!is_in_slice || is_same_value(values[position], value), i);
      }

      // Two adjacent ranges visit each element of the slice once.
      std::set<int64_t> positions;
      const auto visit = [&](const TensorReader::Run& run) {
        for (int64_t i = 0; i < run.count; ++i)
          EXPECT(positions.insert(run.first.advance(run.stride, i).position).second);
      };
      reader.for_each_run(tensor.bytes().data(), slice, visit, 0, slice_size / 3);
      EXPECT(std::ssize(positions) == slice_size / 3);
      reader.for_each_run(tensor.bytes().data(), slice, visit, slice_size / 3);
      EXPECT(std::ssize(positions) == slice_size);
    });
  }
}
