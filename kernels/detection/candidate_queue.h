// The candidates of one image, best first.
#pragma once

#include <bit>

#include "tessera/tensor/arena.h"

namespace tessera::detection {

struct Candidate {
  float score;
  int32_t class_id;
  /// Counted over all levels.
  int64_t cell;
};

/// NMS seldom reaches the last candidate, so each bucket of scores is sorted when it is reached.
class CandidateQueue {
 public:
  static size_t get_bytes(int64_t capacity) noexcept {
    return 2 * Arena::get_bytes<uint64_t>(capacity) +
           Arena::get_bytes<uint32_t>(max_bucket_count + 1);
  }

  CandidateQueue(Arena& arena, int64_t capacity, int64_t cell_count) noexcept
      : cell_bits_(std::bit_width(static_cast<uint64_t>(cell_count - 1))),
        keys_(arena.allocate<uint64_t>(capacity)),
        sorted_keys_(arena.allocate<uint64_t>(capacity)),
        bucket_ends_(arena.allocate<uint32_t>(max_bucket_count + 1)) {}

  /// Classes must be below this. Any tensor within the size limit has fewer.
  int64_t get_class_limit() const noexcept {
    return int64_t{1} << std::min(score_shift - cell_bits_, 24);
  }
  int64_t get_size() const noexcept { return size_; }
  /// In the order of add().
  Candidate get_unsorted(int64_t index) const noexcept { return unpack(keys_[index]); }

  /// The score must be above 0, and at most 1.
  void add(const Candidate& candidate) noexcept {
    keys_[size_++] = (one_bits - std::bit_cast<uint32_t>(candidate.score)) << score_shift |
                     static_cast<uint64_t>(candidate.class_id) << cell_bits_ | candidate.cell;
  }
  /// Call it once, between the last add() and the first pop().
  void distribute() noexcept;
  /// By falling score, then rising class, then rising cell. Call it at most get_size() times.
  Candidate pop() noexcept {
    if (next_ == sorted_end_) sort_next_bucket();
    return unpack(sorted_keys_[next_++]);
  }

 private:
  static constexpr int64_t max_bucket_count = 2048;
  static constexpr uint64_t one_bits = std::bit_cast<uint32_t>(1.0F);
  static constexpr int score_shift = 34;

  Candidate unpack(uint64_t key) const noexcept {
    const uint64_t low_bits = key & ((uint64_t{1} << score_shift) - 1);
    return {std::bit_cast<float>(static_cast<uint32_t>(one_bits - (key >> score_shift))),
            static_cast<int32_t>(low_bits >> cell_bits_),
            static_cast<int64_t>(low_bits & ((uint64_t{1} << cell_bits_) - 1))};
  }
  void sort_next_bucket() noexcept;

  int cell_bits_;
  /// A lower key is a better candidate.
  uint64_t* keys_;
  uint64_t* sorted_keys_;
  uint32_t* bucket_ends_;
  int64_t size_ = 0;
  int64_t next_ = 0;
  int64_t sorted_end_ = 0;
};

}  // namespace tessera::detection
