// Goes in front of a kernel: PTO's CPU model does the arithmetic, and every flag and access is reported to the watch.
#include "missing.hpp"

uint64_t get_ctrl();
void set_ctrl(uint64_t);
uint64_t sbitset0(uint64_t, int);
uint64_t sbitset1(uint64_t, int);

#include <pto/pto-inst.hpp>

namespace watched {
using namespace pto;

template <typename Tile>
watch::Region whole(const char *memory, Tile &tile) {
    return {memory, tile.data(), Tile::Numel * sizeof(typename Tile::DType)};
}

// Part of a tile in L1 or L0C, which hold strips of one fractal's width.
template <typename Tile>
watch::Region part(const char *memory, Tile &tile, size_t row, size_t column, size_t rows, size_t columns) {
    constexpr bool across = Tile::isRowMajor;
    constexpr size_t width = across ? Tile::InnerRows : Tile::InnerCols, bytes = width * sizeof(typename Tile::DType);
    const auto *start = tile.data() + GetTileElementOffset<Tile>(row, column);
    const size_t strips = ((across ? rows : columns) + width - 1) / width;
    return {memory, start, (across ? columns : rows) * bytes, strips, (across ? Tile::Cols : Tile::Rows) * bytes};
}

template <typename Tile>
uint64_t elements(Tile &tile) {
    return uint64_t(tile.GetValidRow()) * tile.GetValidCol();
}

// PTO bounds a tile by its full height, even a block that starts lower down in a merged result. The watch bounds that
// one instead: all that is read of it must have been written.
template <typename Tile>
void assign(Tile &tile, uint64_t address) {
    const bool is_block = Tile::Loc == TileType::Acc && Tile::Compact != CompactMode::Normal;
    TASSIGN(tile, address + (is_block ? reinterpret_cast<uint64_t>(NPUMemoryModel::Instance().GetL0CBase()) : 0));
}

template <typename Tile, typename Global>
void load(Tile &tile, Global &global) {
    watch::command(watch::MTE2, elements(tile));
    watch::write(watch::MTE2, whole("L1", tile));
    TLOAD(tile, global);
}

template <typename Target, typename Source>
void extract(Target &target, Source &source, uint16_t row, uint16_t column) {
    watch::command(watch::MTE1, elements(target));
    watch::read(watch::MTE1, part("L1", source, row, column, target.GetValidRow(), target.GetValidCol()));
    watch::write(watch::MTE1, whole(Target::Loc == TileType::Left ? "L0A" : "L0B", target));
    TEXTRACT(target, source, row, column);
}

template <typename Sum, typename Left, typename Right>
void report_step(Sum &sum, Left &left, Right &right, bool adds, AccPhase phase) {
    const size_t m = left.GetValidRow(), n = right.GetValidCol();
    watch::command(watch::CUBE, elements(left) * n);
    watch::read(watch::CUBE, whole("L0A", left));
    watch::read(watch::CUBE, whole("L0B", right));
    watch::accumulate(part("L0C", sum, 0, 0, m, n), adds, (m + 15) / 16 * ((n + 15) / 16) < 10, int(phase));
}

template <AccPhase phase = AccPhase::Unspecified, typename Sum, typename Left, typename Right>
void matmul(Sum &sum, Left &left, Right &right) {
    report_step(sum, left, right, false, phase);
    TMATMUL(sum, left, right);  // The CPU model has no unit flag, so the watch checks it.
}

template <AccPhase phase = AccPhase::Unspecified, typename Sum, typename Left, typename Right>
void matmul_acc(Sum &sum, Sum &earlier, Left &left, Right &right) {
    report_step(sum, left, right, true, phase);
    TMATMUL_ACC(sum, earlier, left, right);
}

template <STPhase phase = STPhase::Unspecified, typename Global, typename Sum>
void store(Global &global, Sum &sum) {
    const int rows = global.GetShape(GlobalTensorDim::DIM_3), columns = global.GetShape(GlobalTensorDim::DIM_4);
    watch::command(watch::FIXP, elements(sum));
    watch::drain(part("L0C", sum, 0, 0, rows, columns), int(phase));
    if constexpr (sizeof(typename Global::DType) == sizeof(typename Sum::DType)) {
        TSTORE(global, sum);
    } else {  // These headers refuse to narrow on the CPU, but the routine behind that refusal does it.
        const int pitch = global.GetStride(GlobalTensorDim::DIM_3);
        StoreSubfractalMatrix<Global, Sum>(global.data(), sum.data(), rows, columns, pitch, 1, rows, columns);
    }
}
}  // namespace watched

void begin_core(unsigned core, bool a5) {
    pto::NPU_MEMORY_INIT(a5 ? pto::NPUArch::A5 : pto::NPUArch::A2A3);
    pto::cpu_sim::set_execution_context(core, 0);
    watch::begin_core(core);
}

void end_core() { watch::end_core(); }

#undef set_flag
#undef wait_flag
#define set_flag watch::set
#define wait_flag watch::wait
#define pipe_barrier watch::barrier
#define TASSIGN watched::assign
#define TLOAD watched::load
#define TEXTRACT watched::extract
#define TMATMUL watched::matmul
#define TMATMUL_ACC watched::matmul_acc
#define TSTORE watched::store
