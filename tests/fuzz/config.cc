// A Hugging Face or timm configuration, into preproc's Params and Plan.
#include "fuzz.h"
#include "tessera/model/image_processor.h"

using namespace tessera;
using namespace fuzz;

FUZZ(input) {
  accepts([&] {
    ops::preproc::Params params{{&pixel_format("NV12"), 48, 16}};
    model::ImageProcessorConfig::parse(input, "fuzz").configure(params);
    const ops::preproc::Plan plan(params);
    require(!plan.get_content_rect(params.input.visible()).empty(), "the image has content");
  });
}
