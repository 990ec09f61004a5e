// A labels file, and the same text as each value of a model's metadata.
#include "tessera/model/labels.h"

#include "fuzz.h"

using namespace tessera;
using namespace fuzz;

FUZZ(input) {
  accepts([&] {
    const ops::Labels labels{model::parse_labels(input)};
    require(!labels.names.empty(), "a file has labels");
    require(!labels.find_classes(labels.get_name(0)).empty(), "a class is found by its name");
  });
  accepts([&] { model::read_metadata_labels({{"names", std::string(input)}}); });
  for (const char* key : {"kpt_shape", "imgsz", "args"}) {
    accepts([&] {
      ops::boxdec::Params params{};
      model::apply_metadata({{"task", "pose"}, {key, std::string(input)}}, params);
      ops::boxdec::validate_settings(params);
    });
  }
}
