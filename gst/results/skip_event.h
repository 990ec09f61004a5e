// Tells annotate that the next frame was not sent to the model, so that it need not wait.
#pragma once

#include <gst/gst.h>

namespace tessera::gst {

inline constexpr char skip_event_name[] = "tessera-skip";

inline GstEvent* make_skip_event() {
  return gst_event_new_custom(GST_EVENT_CUSTOM_DOWNSTREAM,
                              gst_structure_new_empty(skip_event_name));
}

}  // namespace tessera::gst
