#include "tessera/tracking/assignment.h"

#include <algorithm>
#include <functional>
#include <utility>

namespace tessera::tracking {

void Assignment::reset(int32_t column_count) {
  edges_.clear();
  rows_.clear();
  columns_.clear();
  columns_.resize(column_count);
}

// A distance is the decrease in total weight along a path, plus the price of its last column.
// `distance` is that of the path which leaves `row` unmatched.
void Assignment::relax_edges(int32_t row, double distance, PathEnd& end) {
  if (distance < end.distance) end = {distance, row, unmatched};
  const int32_t search_row = std::ssize(rows_) - 1;
  for (int32_t index = rows_[row].first_edge; index < rows_[row].end_edge; ++index) {
    const Edge& edge = edges_[index];
    Column& column = columns_[edge.column];
    const double new_distance = distance - edge.weight + column.price;
    if (new_distance >= end.distance) continue;
    if (column.search_row == search_row && (column.is_settled || new_distance >= column.distance)) {
      continue;
    }
    column.search_row = search_row;
    column.is_settled = false;
    column.distance = new_distance;
    column.path_row = row;
    column.path_weight = edge.weight;
    if (column.row == unmatched) {
      end = {new_distance, row, edge.column};
    } else {
      queue_.push_back({new_distance, edge.column});
      std::ranges::push_heap(queue_, std::greater(), &QueueEntry::distance);
    }
  }
}

void Assignment::augment_path(const PathEnd& end) {
  int32_t index = end.column;
  if (index == unmatched) index = std::exchange(rows_[end.row].column, unmatched);
  // The path starts at the new row, which has no column.
  while (index != unmatched) {
    Column& column = columns_[index];
    column.row = column.path_row;
    rows_[column.row].weight = column.path_weight;
    index = std::exchange(rows_[column.row].column, index);
  }
}

void Assignment::add_row(std::span<const Edge> edges) {
  const int32_t new_row = std::ssize(rows_);
  rows_.push_back({int32_t(edges_.size()), int32_t(edges_.size() + edges.size())});
  for (const Edge& edge : edges) edges_.push_back(edge);

  queue_.clear();
  settled_columns_.clear();
  PathEnd end{0, new_row, unmatched};
  relax_edges(new_row, 0, end);
  while (!queue_.empty() && queue_.front().distance < end.distance) {
    const int32_t index = queue_.front().column;
    std::ranges::pop_heap(queue_, std::greater(), &QueueEntry::distance);
    queue_.pop_back();
    Column& column = columns_[index];
    if (std::exchange(column.is_settled, true)) continue;
    settled_columns_.push_back(index);
    relax_edges(column.row, column.distance + rows_[column.row].weight - column.price, end);
  }
  for (const int32_t index : settled_columns_) {
    columns_[index].price += end.distance - columns_[index].distance;
  }
  augment_path(end);
}

}  // namespace tessera::tracking
