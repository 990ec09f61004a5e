// Buffers that share the memory of another buffer, with metas and timestamps of their own.
#pragma once

#include "core/owned.h"

namespace tessera::gst {

class ViewPool {
 public:
  ViewPool();
  ~ViewPool();

  /// A buffer with no memory yet, which keeps `parent` from its pool. It may have the pooled metas
  /// of an earlier view.
  Owned<GstBuffer> acquire_view(GstBuffer* parent) const;

 private:
  Owned<GstBufferPool> pool_;
};

}  // namespace tessera::gst
