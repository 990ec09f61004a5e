// The kernels with no GStreamer: an NV12 frame to MLA tiles, and those back to floats.
//
//   g++ -std=c++20 kernels_only.cc $(pkg-config --cflags --libs tessera-kernels)

#include <tessera/ops/detessdequant.h>
#include <tessera/ops/preproc.h>

#include <cstdio>

int main() try {
  using namespace tessera;

  // Building a Plan checks everything, and throws an Error that names what is wrong.
  const FrameSpec camera{&pixel_format("NV12"), 1920, 1080};
  const ops::preproc::Plan preproc(
      {.input = camera,
       .width = 640,
       .height = 640,
       .output = {.type = Type::int8, .layout = Layout::parse("mla:32x128x3")}});
  Tensor tiles(preproc.output());
  const Memory workspace(preproc.workspace_requirements());

  // For each frame: run() cannot fail, and allocates nothing.
  const std::vector luma(1920 * 1080, std::byte{235});
  const std::vector chroma(1920 * 540, std::byte{128});
  const std::array<FrameView::Plane, 2> planes{{{luma, 1920}, {chroma, 1920}}};
  run(preproc, FrameView(camera, planes), tiles.view(), workspace.bytes());

  const ops::detessdequant::Plan inverse({.inputs = {tiles.spec()}});
  Tensor floats(inverse.output());
  const std::array<ConstTensorView, 1> inputs{tiles.view()};
  const std::array<TensorView, 1> outputs{floats.view()};
  run(inverse, inputs, outputs, Memory(inverse.workspace_requirements()).bytes());

  const auto* values = reinterpret_cast<const float*>(floats.view().data());
  std::printf("%s: border %.0f, picture %.0f\n", tiles.spec().to_string().c_str(), values[0] * 255,
              values[320 * 640 * 3] * 255);
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
