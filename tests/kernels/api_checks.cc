// Misuse of the public API fails at compile time, or with an Error that names it.
#include <utility>

#include "cases.h"
#include "tessera/ops/detessdequant.h"
#include "tessera/ops/histogram.h"
#include "tessera/ops/permute.h"
#include "tessera/ops/preproc.h"

using namespace tessera;
using namespace tessera::test;
using namespace tessera::ops;

static_assert(!std::is_constructible_v<TensorView, TensorSpec, std::span<std::byte>>,
              "a view must not refer to a temporary spec");
static_assert(!std::is_constructible_v<TensorView, ConstTensorView>);

namespace {

struct GrayFrame {
  explicit GrayFrame(int64_t width)
      : spec{&pixel_format("GRAY8"), width, 4},
        pixels(width * 4),
        view(spec, std::array{FrameView::Plane{pixels, width}}) {}

  FrameSpec spec;
  std::vector<std::byte> pixels;
  FrameView view;
};

}  // namespace

TEST(run_rejects_views_of_other_tensors) {
  const permute::Plan plan({{{4, 6}, Type::int16}, {1, 0}});
  const Memory workspace(plan.workspace_requirements());
  Tensor input(plan.input());
  Tensor output(plan.output());
  expect_error("input view is int16 6x4",
               [&] { run(plan, output.view(), input.view(), workspace.bytes()); });
  expect_error("output view is uint16 6x4", [&] {
    run(plan, input.view(), Tensor({{6, 4}, Type::uint16}).view(), workspace.bytes());
  });
  expect_error("strides", [&] {
    run(plan, Tensor({{4, 6}, Type::int16, {}, Strides{{16, 2}}}).view(), output.view(),
        workspace.bytes());
  });
  expect_error("overlap", [&] {
    run(plan, input.view(), plan.output_view(input.view().bytes()), workspace.bytes());
  });

  const detessdequant::Plan two_heads({{TensorSpec{{4}}, TensorSpec{{4}}}});
  expect_error("has 2 and 2", [&] { run(two_heads, {}, {}, {}); });
}

TEST(run_rejects_a_wrong_workspace_or_part) {
  const GrayFrame frame(8);
  const preproc::Plan plan({frame.spec, 5, 5});
  const size_t size = plan.workspace_requirements().bytes;
  const Memory workspace({size + 64});
  Tensor output(plan.output());
  const auto run_with = [&](std::span<std::byte> bytes, Part part) {
    return [&, bytes, part] { run(plan, frame.view, output.view(), bytes, part); };
  };
  expect_error("workspace has", run_with(workspace.bytes().first(size - 1), {}));
  expect_error("not aligned", run_with(workspace.bytes().subspan(1), {}));
  expect_error("part 1 of 1", run_with(workspace.bytes(), {1, 1}));
  expect_error("part 0 of 2", run_with(workspace.bytes(), {0, 2}));
  expect_error("part -1 of 1", run_with(workspace.bytes(), {-1, 1}));
}

TEST(run_rejects_the_wrong_overload_or_frame) {
  const GrayFrame frame(8);
  const preproc::Plan single({frame.spec, 5, 5});
  const preproc::Plan batch({.input = frame.spec, .width = 5, .height = 5, .batch_size = 1});
  const histogram::Plan frame_histogram({frame.spec});
  const histogram::Plan tensor_histogram({TensorSpec{{4, 8}, Type::uint8}});
  const Memory workspace({1 << 20});
  Tensor image(single.output());
  Tensor counts(frame_histogram.output());
  const std::array regions{Rect{0, 0, 2, 2}};
  expect_error("batch_size",
               [&] { run(single, frame.view, regions, image.view(), workspace.bytes()); });
  expect_error("batch_size", [&] { run(batch, frame.view, image.view(), workspace.bytes()); });
  expect_error("GRAY8 6x4",
               [&] { run(single, GrayFrame(6).view, image.view(), workspace.bytes()); });
  expect_error("frame",
               [&] { run(tensor_histogram, frame.view, counts.view(), workspace.bytes()); });
  expect_error("frame", [&] {
    run(frame_histogram, Tensor(frame_histogram.input()).view(), counts.view(), workspace.bytes());
  });
}

TEST(views_survive_a_move_of_their_tensor) {
  auto original = std::make_unique<Tensor>(TensorSpec{{2, 3}});
  const TensorView view = original->view();
  const Tensor moved = std::move(*original);
  original.reset();
  EXPECT(&view.spec() == &moved.spec() && view.data() == moved.view().data());
}

TEST(typed_access_requires_a_dense_aligned_tensor_of_that_type) {
  Tensor tensor({{2, 3}, Type::int16});
  std::ranges::fill(tensor.view().get_values<int16_t>(), 0x0102);
  EXPECT(std::as_const(tensor).view().get_values<int16_t>().size() == 6);
  EXPECT(tensor.view().bytes()[11] == std::byte{1});
  expect_error("int16", [&] { tensor.view().get_values<uint16_t>(); });
  expect_error("int16", [&] { tensor.view().get_values<float>(); });
  expect_error("mla:1x1x1", [] {
    Tensor({{1, 2, 2, 1}, Type::int8, Layout::parse("mla:1x1x1")}).view().get_values<int8_t>();
  });
  const TensorSpec pair{{2}, Type::int16};
  expect_error("align",
               [&] { TensorView(pair, tensor.view().bytes().subspan(1)).get_values<int16_t>(); });
}
