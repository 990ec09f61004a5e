// Other ways to do a Job. Each writes the Job's output.
#pragma once

#include "job.h"
#include "peer.h"

namespace tessera::bench {

struct Method {
  std::string name;
  Work run;
};

/// Those that were found when this program was built.
std::span<const Peer* const> peers();

/// The fastest chain of calls from each library alone, and from all of them together. A chain may
/// keep its intermediate images, and need not write a layout's padding.
std::vector<Method> library_methods(const Job& job);

/// For a narrow or block-scaled type, to or from dense float32.
Method scalar_loop(const Job& job);
/// The job's frame, counted whole through the C++ API.
Method make_plain_histogram(const Job& job);

}  // namespace tessera::bench
