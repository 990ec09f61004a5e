#pragma once

#include <algorithm>
#include <chrono>
#include <cmath>
#include <functional>
#include <vector>

namespace tessera::bench {

/// The mean time of `calls` calls, in microseconds.
inline double measure_time(const std::function<void()>& work, int calls = 1) {
  using Clock = std::chrono::steady_clock;
  const Clock::time_point start = Clock::now();
  for (int call = 0; call < calls; ++call) work();
  return std::chrono::duration<double, std::micro>(Clock::now() - start).count() / calls;
}

/// The least time of each, in microseconds. They take turns, so that all meet the same noise, and a
/// turn is several calls, so that each has warm caches.
inline std::vector<double> measure_min_times(const std::vector<std::function<void()>>& works,
                                             double seconds) {
  std::vector<double> minimum(works.size(), INFINITY);
  double spent = 0;
  for (int round = 0; round < 3 || spent < seconds * 1e6; ++round) {
    for (size_t index = 0; index < works.size(); ++index) {
      const double burst_end = spent + 4000;
      for (int sample = 0; sample < 2 || (sample < 16 && spent < burst_end); ++sample) {
        // Short work is timed in batches, well above the clock's own cost.
        const int calls = std::clamp(10 / minimum[index], 1.0, 200.0);
        const double time = measure_time(works[index], calls);
        minimum[index] = std::min(minimum[index], time);
        spent += time * calls;
      }
    }
  }
  return minimum;
}

/// The same for single calls, each after an untimed call of `evict`.
inline std::vector<double> measure_min_cold_times(const std::vector<std::function<void()>>& works,
                                                  double seconds,
                                                  const std::function<void()>& evict) {
  std::vector<double> minimum(works.size(), INFINITY);
  double spent = 0;
  for (int round = 0; round < 3 || spent < seconds * 1e6; ++round) {
    for (size_t index = 0; index < works.size(); ++index) {
      // The first call of a turn brings its code and tables back.
      for (int sample = 0; sample < 3; ++sample) {
        spent += measure_time(evict);
        const double time = measure_time(works[index]);
        minimum[index] = std::min(minimum[index], time);
        spent += time;
      }
    }
  }
  return minimum;
}

}  // namespace tessera::bench
