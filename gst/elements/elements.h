#pragma once

#include <gst/gst.h>

namespace tessera::gst {

inline constexpr char npy_media[] = "application/x-npy";

// Each element has a namespace, since unity builds compile their files together.
// clang-format off
namespace annotate { bool register_factory(GstPlugin* plugin); }
namespace classify { bool register_factory(GstPlugin* plugin); }
namespace detect { bool register_factory(GstPlugin* plugin); }
namespace resultjson { bool register_factory(GstPlugin* plugin); }
namespace segment { bool register_factory(GstPlugin* plugin); }
namespace track { bool register_factory(GstPlugin* plugin); }
namespace argmax { bool register_factory(GstPlugin* plugin); }
namespace boxdec { bool register_factory(GstPlugin* plugin); }
namespace detessdequant { bool register_factory(GstPlugin* plugin); }
namespace histogram { bool register_factory(GstPlugin* plugin); }
namespace npydec { bool register_factory(GstPlugin* plugin); }
namespace npyenc { bool register_factory(GstPlugin* plugin); }
namespace permute { bool register_factory(GstPlugin* plugin); }
namespace preproc { bool register_factory(GstPlugin* plugin); }
namespace quanttess { bool register_factory(GstPlugin* plugin); }
namespace tensorbatch { bool register_factory(GstPlugin* plugin); }
namespace tensorunbatch { bool register_factory(GstPlugin* plugin); }
namespace tensorview { bool register_factory(GstPlugin* plugin); }
namespace topk { bool register_factory(GstPlugin* plugin); }
// clang-format on

}  // namespace tessera::gst
