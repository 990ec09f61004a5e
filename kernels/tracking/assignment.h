#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace tessera::tracking {

/// Finds a matching of maximum total weight in a sparse bipartite graph of rows and columns.
/// Each row is added by a shortest augmenting path (the Hungarian method with Dijkstra's search),
/// which visits only the rows that compete with it.
class Assignment {
 public:
  struct Edge {
    int32_t column;
    /// Positive and finite.
    double weight;
  };
  static constexpr int32_t unmatched = -1;

  /// Removes all rows, and keeps the memory.
  void reset(int32_t column_count);
  /// Adds a row, and changes the matching so that it is optimal again.
  void add_row(std::span<const Edge> edges);
  /// The column of `row`, or `unmatched`. Rows are numbered in the order of add_row().
  int32_t get_column(int32_t row) const { return rows_[row].column; }

 private:
  struct Row {
    /// Its range in `edges_`.
    int32_t first_edge, end_edge;
    int32_t column = unmatched;
    /// Of the edge to `column`.
    double weight = 0;
  };
  struct Column {
    int32_t row = unmatched;
    /// The dual variable. A matched row has an edge of maximum `weight - price`, which is at
    /// least 0. An unmatched column's price is 0.
    double price = 0;
    /// The other members are valid during the search from row `search_row`.
    int32_t search_row = unmatched;
    bool is_settled = false;
    double distance = 0;
    /// The last edge of the shortest path to this column.
    int32_t path_row = unmatched;
    double path_weight = 0;
  };
  struct QueueEntry {
    double distance;
    int32_t column;
  };
  /// A path ends at a free `column`, or else by leaving `row` unmatched.
  struct PathEnd {
    double distance;
    int32_t row, column;
  };

  void relax_edges(int32_t row, double distance, PathEnd& end);
  void augment_path(const PathEnd& end);

  std::vector<Edge> edges_;
  std::vector<Row> rows_;
  std::vector<Column> columns_;
  /// A min-heap of the matched columns that the search has reached.
  std::vector<QueueEntry> queue_;
  std::vector<int32_t> settled_columns_;
};

}  // namespace tessera::tracking
