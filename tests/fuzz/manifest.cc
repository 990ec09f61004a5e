// A manifest, into each op's Params and Plan.
#include "fuzz.h"
#include "tessera/model/model.h"

using namespace tessera;
using namespace fuzz;

FUZZ(input) {
  model::Manifest manifest;
  if (!accepts([&] { manifest = model::Manifest::parse(input, "fuzz"); })) return;
  accepts([&] {
    ops::preproc::Params params{{&pixel_format("NV12"), 16, 16}};
    manifest.configure(params);
    ops::preproc::Plan{params};
  });
  accepts([&] {
    ops::quanttess::Params params{{{1, 2, 8}}};
    manifest.configure(params, "text");
    ops::quanttess::Plan{params};
  });
  accepts([&] {
    ops::detessdequant::Params params;
    const model::RawOutput raw = manifest.configure(params);
    const ops::detessdequant::Plan plan(params);
    for (size_t index = 0; index < plan.input_count(); ++index) {
      const auto [output, offset, bytes] = raw.heads.at(index);
      require(plan.input_requirements(index).bytes <= bytes, "a head fits its span");
      require(offset + bytes <= raw.output_bytes.at(output), "a span fits the MLA's output");
    }
  });
}
