// A layout, and on the next lines a type and a shape for it.
#include "fuzz.h"
#include "tessera/tensor/placement.h"

using namespace tessera;
using namespace fuzz;

FUZZ(input) {
  const std::vector<std::string_view> lines = text::split(input, "\n");
  TensorSpec spec;
  if (lines.empty() || !accepts([&] { spec.layout = Layout::parse(lines[0]); })) return;
  require(Layout::parse(spec.layout.to_string()) == spec.layout, "a layout reads its own spelling");

  int64_t bytes = 0;
  if (lines.size() < 3 || !accepts([&] {
        spec.type = parse_type(lines[1]);
        spec.shape = Shape(text::parse_integers(lines[2], "shape"));
        bytes = spec.requirements().bytes;
      })) {
    return;
  }
  int64_t values = 0;
  for (const Box& box : plan_tiles(spec).boxes) {
    if (box.content != Box::Content::values) continue;
    int64_t count = 1;
    int64_t last = box.offset;
    for (const Box::Digit& digit : box.digits) {
      count *= digit.extent;
      last += (digit.extent - 1) * digit.stride;
    }
    values += count;
    require(!type_info(spec.type).is_whole_bytes() || last < bytes, "boxes stay in the tensor");
  }
  require(values == spec.shape.elements(), "boxes hold each element once");
}
