#pragma once

#include <functional>

#include "core/owned.h"
#include "tessera/tensor/part.h"

namespace tessera::gst {

/// Runs the parts of a job on the calling thread and a task pool. Whichever thread is idle takes
/// the next part, so a thread that is slow to wake delays nothing.
class ThreadPool {
 public:
  ~ThreadPool() { stop(); }

  /// Returns when every part has finished. `body` takes a Part, and must not throw.
  template <typename Body>
  void run(int parts, const Body& body) {
    if (parts == 1) {
      body(Part{});
    } else {
      run_on_pool(parts, std::cref(body));
    }
  }

  /// Joins the threads. run() starts them again.
  void stop();

 private:
  using Function = std::function<void(Part)>;

  void run_on_pool(int parts, const Function& body);

  Owned<GstTaskPool> pool_;
};

}  // namespace tessera::gst
