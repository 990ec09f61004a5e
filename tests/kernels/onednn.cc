// Blocked layouts against oneDNN's reorder, byte for byte and in both directions.
#include <oneapi/dnnl/dnnl.hpp>
#include <random>

#include "support/suite.h"
#include "tessera/ops/detessdequant.h"
#include "tessera/ops/permute.h"
#include "tessera/ops/quanttess.h"

using namespace tessera;
using Tag = dnnl::memory::format_tag;
using Bytes = std::vector<std::byte>;

namespace {

Bytes reordered(const TensorSpec& spec, Bytes& values, Tag tag) {
  const dnnl::engine engine(dnnl::engine::kind::cpu, 0);
  dnnl::stream stream(engine);
  using enum dnnl::memory::data_type;
  const auto type = spec.type == Type::float32 ? f32 : spec.type == Type::int8 ? s8 : u8;
  const dnnl::memory::dims extents(spec.shape.begin(), spec.shape.end());
  dnnl::memory plain({extents, type, extents.size() == 4 ? Tag::abcd : Tag::abcde}, engine,
                     values.data());
  dnnl::memory blocked({extents, type, tag}, engine);
  dnnl::reorder(plain, blocked).execute(stream, plain, blocked);
  stream.wait();
  const auto* first = static_cast<const std::byte*>(blocked.get_data_handle());
  return {first, first + blocked.get_desc().get_size()};
}

template <typename Plan>
Bytes result_of(const Plan& plan, const Bytes& bytes) {
  Bytes result(plan.output_requirements().bytes, std::byte{0xEE});
  const ConstTensorView input(plan.input(), bytes);
  const TensorView output(plan.output(), result);
  const Memory workspace(plan.workspace_requirements());
  if constexpr (std::is_same_v<Plan, ops::detessdequant::Plan>) {
    run(plan, {&input, 1}, {&output, 1}, workspace.bytes());
  } else {
    run(plan, input, output, workspace.bytes());
  }
  return result;
}

}  // namespace

TEST(blocked_layouts_are_onednns) {
  std::mt19937 random(4);
  for (const auto& [name, tag] : {std::pair{"NCHW4c", Tag::nChw4c},
                                  {"NCHW8c", Tag::nChw8c},
                                  {"NCHW16c", Tag::nChw16c},
                                  {"NCDHW16c", Tag::nCdhw16c},
                                  {"NCHW16n16c", Tag::NChw16n16c},
                                  {"NCHW4c16n4c", Tag::OIhw4i16o4i}}) {
    const Layout layout = Layout::parse(name);
    for (int round = 0; round < 18; ++round) {
      std::vector<int64_t> extents;
      std::vector<int64_t> order;
      for (const char axis : layout.axes()) {
        order.push_back(std::ssize(extents));
        extents.push_back(1 + random() % (axis == 'C' ? 50 : axis == 'D' ? 3 : 20));
      }
      const Type type = std::array{Type::float32, Type::int8, Type::uint8}[round % 3];
      const TensorSpec dense{Shape(extents), type, Layout::parse(layout.axes())};
      Bytes values(dense.requirements().bytes);
      // Without this bit, no float is a NaN.
      for (std::byte& byte : values) byte = static_cast<std::byte>(random() & 0xBF);

      const Bytes expected = reordered(dense, values, tag);
      const ops::quanttess::Plan tiler({dense, {type, layout}});
      EXPECT(result_of(tiler, values) == expected, tiler.output());
      EXPECT(result_of(ops::permute::Plan({dense, order, layout}), values) == expected,
             tiler.output());
      EXPECT(result_of(ops::detessdequant::Plan({{tiler.output()}, type}), expected) == values,
             tiler.output());
    }
  }
}
