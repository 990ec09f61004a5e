#include "tessera/detection/candidate_queue.h"

#include <numeric>

namespace tessera::detection {

void CandidateQueue::distribute() noexcept {
  const std::span<const uint64_t> keys(keys_, size_);
  if (keys.empty()) return;
  uint64_t minimum = keys[0];
  uint64_t maximum = keys[0];
  for (const uint64_t key : keys) {
    minimum = std::min(minimum, key);
    maximum = std::max(maximum, key);
  }
  const uint64_t bucket_count = std::min<uint64_t>(std::bit_ceil(keys.size()), max_bucket_count);
  const int shift = std::bit_width((maximum - minimum) / bucket_count);
  const std::span ends(bucket_ends_, ((maximum - minimum) >> shift) + 1);
  std::ranges::fill(ends, 0);
  for (const uint64_t key : keys) ++ends[(key - minimum) >> shift];
  std::exclusive_scan(ends.begin(), ends.end(), ends.begin(), 0U);
  for (const uint64_t key : keys) sorted_keys_[ends[(key - minimum) >> shift]++] = key;
}

void CandidateQueue::sort_next_bucket() noexcept {
  while (*bucket_ends_ == next_) ++bucket_ends_;
  sorted_end_ = *bucket_ends_;
  if (sorted_end_ - next_ > 1) std::sort(sorted_keys_ + next_, sorted_keys_ + sorted_end_);
}

}  // namespace tessera::detection
