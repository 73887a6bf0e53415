// The TMA loads of Hopper's attention kernels.
#pragma once
#include "attention/head_tile.cuh"
#include "common/gemm/sm90/pipeline.cuh"

namespace ck {

// A tensor map's modes are (dim, length, head, inner batch, outer batch), and those that are
// broadcast have extent 1.
template <class Tile>
CK_DEVICE void tma_load_tile(Tile& tile, MBarrier& full, const TensorMap& map,
                             const HeadStrides& strides, int batch, int head, int first_row) {
  const auto [outer, inner] = divide(batch, strides.batch.inner_size);
#pragma unroll
  for (int panel = 0; panel < Tile::kPanels; ++panel) {
    tma_load_tiled(&tile.panels[panel], map, &full,
                   {panel * Tile::kPanelCols, first_row, strides.head ? head : 0,
                    strides.batch.inner ? inner : 0, strides.batch.outer ? outer : 0});
  }
}

template <class Config>
using ResidentPipeline = TmaPipeline<ResidentTiles<Config>, Config::kResidentStages>;

template <class Config>
using ResidentState = PipelineState<ResidentTiles<Config>, Config::kResidentStages>;

// One warp calls this. A work tile without steps takes no stage.
template <class Config>
CK_DEVICE void produce_resident(ResidentState<Config>& state, const TensorMap& qk,
                                const TensorMap& vo, const AttentionParams& params,
                                const WorkTile<Config>& work) {
  if (work.steps == 0) return;
  state.produce([&](ResidentTiles<Config>& tiles, MBarrier& full) {
    if (threadIdx.x % 32 > 0) return;
    full.arrive_and_expect_tx(sizeof tiles);
    tma_load_tile(tiles.template tile<kQk>(), full, qk, params.resident[kQk], work.batch, work.head,
                  work.first_row);
    if constexpr (Config::kNeedsDp) {
      tma_load_tile(tiles.template tile<kVo>(), full, vo, params.resident[kVo], work.batch,
                    work.head, work.first_row);
    }
  });
}

}  // namespace ck
