// The properties backend, dma-heap and max-buffers.
#pragma once

#include "core/property.h"
#include "memory/output_pool.h"

namespace tessera::gst {

PropertyList append_memory_properties(PropertyList list);
/// Throws an Error for a bad value.
MemorySettings read_memory_settings(const Settings& settings);
void install_active_backend_property(GObjectClass* klass, guint id);
/// For the active-backend property.
const char* get_backend_name(Backend active);

}  // namespace tessera::gst
