// Asks an inference element whether its model fixes the batch size. Caps cannot say so: they
// describe a whole shape or none.
#pragma once

#include <optional>

#include "core/owned.h"

namespace tessera::gst {

inline constexpr char batch_size_query_name[] = "tessera-batch-size";

/// Nothing if the model after `src_pad` takes any, or no element answers.
inline std::optional<int64_t> query_fixed_batch_size(GstPad* src_pad) {
  const auto query =
      own(gst_query_new_custom(GST_QUERY_CUSTOM, gst_structure_new_empty(batch_size_query_name)));
  gint64 size = 0;
  if (gst_pad_peer_query(src_pad, query.get()))
    gst_structure_get_int64(gst_query_get_structure(query.get()), "batch-size", &size);
  return size > 0 ? std::optional<int64_t>(size) : std::nullopt;
}

/// Returns false for another query. A `batch_size` below 1 means any.
inline bool answer_batch_size_query(GstQuery* query, int64_t batch_size) {
  const GstStructure* fields = gst_query_get_structure(query);
  if (fields == nullptr || !gst_structure_has_name(fields, batch_size_query_name)) return false;
  gst_structure_set(gst_query_writable_structure(query), "batch-size", G_TYPE_INT64,
                    gint64{batch_size}, nullptr);
  return true;
}

}  // namespace tessera::gst
