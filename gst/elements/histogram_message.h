#pragma once

#include "tessera/ops/histogram.h"
#include "transform/processor.h"

namespace tessera::gst {

/// Throws an Error if the message of `plan` would be too large. GLib aborts when memory runs out.
void check_message_size(const ops::histogram::Plan& plan);

/// Posts the element message "histogram" for the input of `context`, whose `counts` `plan` made.
/// The first `entry_count` batch entries are in use.
void post_histogram(const BufferContext& context, const ops::histogram::Plan& plan,
                    std::span<const int32_t> counts, int64_t entry_count);

}  // namespace tessera::gst
