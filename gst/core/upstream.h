#pragma once

#include "core/owned.h"

namespace tessera::gst {

/// The nearest element before `sink_pad` for which predicate(element) holds, or null. It follows
/// the links through bins, queues and filters.
template <typename Predicate>
Owned<GstElement> find_upstream_element(GstPad* sink_pad, const Predicate& predicate) {
  constexpr int max_link_count = 64;
  Owned<GstPad> input = ref(sink_pad);
  for (int link_count = 0; input && link_count < max_link_count; ++link_count) {
    const auto output = own(gst_pad_get_peer(input.get()));
    if (!output) break;
    auto element = own(gst_pad_get_parent_element(output.get()));
    if (element && predicate(element.get())) return element;
    input = own(gst_pad_get_single_internal_link(output.get()));
  }
  return nullptr;
}

}  // namespace tessera::gst
