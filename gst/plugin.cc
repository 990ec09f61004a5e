#include <algorithm>

#include "core/log.h"
#include "core/type_name.h"
#include "elements/elements.h"
#include "meta/geometry_meta.h"
#include "meta/image_metas.h"
#include "meta/results.h"
#include "tessera/simd/hardware.h"

const char tessera::gst::plugin_type_prefix[] = "Tessera";

namespace {

gboolean plugin_init(GstPlugin* plugin) {
  using namespace tessera::gst;
  GST_INFO("hardware: %s", tessera::simd::get_hardware_config().to_string().c_str());
  register_geometry_meta();
  register_image_metas();
  register_result_meta();
  const std::initializer_list<bool (*)(GstPlugin*)> registrations{
      detessdequant::register_factory, histogram::register_factory,  npydec::register_factory,
      npyenc::register_factory,        tensorview::register_factory, permute::register_factory,
      preproc::register_factory,       quanttess::register_factory,  annotate::register_factory,
      classify::register_factory,      detect::register_factory,     resultjson::register_factory,
      segment::register_factory,       track::register_factory,      argmax::register_factory,
      boxdec::register_factory,        topk::register_factory,       tensorbatch::register_factory,
      tensorunbatch::register_factory,
  };
  return std::ranges::all_of(registrations, [&](auto register_in) { return register_in(plugin); });
}

}  // namespace

GST_PLUGIN_DEFINE(GST_VERSION_MAJOR, GST_VERSION_MINOR, tessera,
                  "Turns video into the tensors that neural accelerators read, and back",
                  plugin_init, TESSERA_VERSION, "LGPL", "Tessera", "Tessera")
