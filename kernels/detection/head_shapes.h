// The ways in which formats read a tensor's shape.
#pragma once

#include "tessera/detection/heads.h"

namespace tessera::detection {

/// One tensor, as images of cells of channels.
struct Head {
  Field field;
  int64_t image_count;
  int64_t cell_count;
  /// 0 for a table.
  int64_t grid_width = 0;
  /// In lower case.
  std::string name = {};

  int64_t get_channel_count() const noexcept { return field.channels.count; }
  int64_t get_grid_height() const noexcept { return cell_count / grid_width; }
  bool is_named(std::initializer_list<std::string_view> fragments) const;
};

/// [N, cells, channels], or with `is_transposed` [N, channels, cells]. N may be absent.
std::optional<Head> read_table(const HeadProblem& problem, size_t tensor,
                               bool is_transposed = false);
/// NHWC or NCHW. `is_channels_first` applies if the layout does not say.
std::optional<Head> read_grid(const HeadProblem& problem, size_t tensor, bool is_channels_first);

/// All tensors as tables, or all as grids. Empty unless each is one, with one image count.
std::vector<Head> read_tables(const HeadProblem& problem, bool is_transposed = false);
std::vector<Head> read_grids(const HeadProblem& problem, bool is_channels_first);

/// The heads of each cell count, in their order. The largest count is first.
std::vector<std::vector<Head>> group_by_level(const std::vector<Head>& heads);

/// A level with no fields for the grid of each of `heads`, which are finest first. Empty unless
/// they are a pyramid over the input. With no input size, the finest stride is 8.
std::vector<Level> make_grid_levels(const HeadProblem& problem, const std::vector<Head>& heads);

/// The levels of `level_count` strides from 8. With no input size they have only their strides.
std::vector<Level> make_pyramid(const HeadProblem& problem, int level_count);
/// Whether those levels have `cell_count` cells; with no input size, for some multiple of the
/// largest stride.
bool has_pyramid_cells(const HeadProblem& problem, int level_count, int64_t cell_count);
/// With no input size, a short axis is more likely to be the channels.
bool is_likely_cell_count(const HeadProblem& problem, int64_t cell_count);
/// Gives each of `heads.levels` the fields of `fields`, with the levels' cells back to back.
void share_table(const Level& fields, Heads& heads);

/// Unless the layout says, the channels are the end axis that has 32, or else the shorter one.
std::optional<Prototypes> read_prototypes(const HeadProblem& problem, size_t tensor);

/// A table and optional prototypes, in either order.
struct JoinedOutput {
  Head table;
  std::optional<Prototypes> prototypes;
  /// Of keypoints and then mask coefficients, which end each row.
  int64_t extra_count;

  /// Sets those two fields of the only level, and the fields of `heads` that go with them.
  void add_extras(const HeadProblem& problem, Heads& heads) const;
};
std::optional<JoinedOutput> read_joined_output(const HeadProblem& problem, bool is_transposed);

/// Two tables, of which one has the four values of each box. Returns their level, or nothing.
std::optional<Heads> read_scores_and_boxes(const HeadProblem& problem, bool is_transposed = false);

}  // namespace tessera::detection
