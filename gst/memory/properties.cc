#include "memory/properties.h"

namespace tessera::gst {
namespace {

constexpr std::array backend_names{"auto", "mla", "dmabuf", "host"};

const auto backend = make_choice_property<Backend>(
    "backend",
    "Where the output lives: mla (DMA-bufs that the MLA reads in place), dmabuf (from dma-heap), "
    "host (system memory), or auto (mla if it answers and the output is for it, else downstream's "
    "pool, else dmabuf if the caps ask for it, else host). Only auto falls back",
    {backend_names.begin(), backend_names.end()}, backend_names[0]);
const auto dma_heap = make_text_property(
    "dma-heap",
    "The heap in /dev/dma_heap that DMA-bufs come from, or udmabuf. Unset: the CMA heap, "
    "else system, else udmabuf");
const auto max_buffers = make_count_property(
    "max-buffers",
    "The most output buffers in use at once; the element waits for one to come back. 0: no bound. "
    "-1 (unset): 64 MiB of DMA-bufs and at least 16 of them, and no bound for system memory",
    -1);
}  // namespace

PropertyList append_memory_properties(PropertyList list) {
  list.insert(list.end(), {backend, dma_heap, max_buffers});
  return list;
}

MemorySettings read_memory_settings(const Settings& settings) {
  return {settings[backend].value_or(Backend::automatic), settings[dma_heap].value_or(""),
          settings[max_buffers]};
}

void install_active_backend_property(GObjectClass* klass, guint id) {
  g_object_class_install_property(
      klass, id,
      g_param_spec_string(
          "active-backend", "active-backend",
          "Where the output lives now: mla, dmabuf or host; none until caps are set",
          get_backend_name(Backend::automatic), G_PARAM_READABLE));
}

const char* get_backend_name(Backend active) {
  return active == Backend::automatic ? "none" : backend_names[std::to_underlying(active)];
}

}  // namespace tessera::gst
