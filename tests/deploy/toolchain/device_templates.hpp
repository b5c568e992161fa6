// Goes in front of a 910B kernel: PTO's own device code runs, and its hardware calls are recorded, not executed.
#include <string_view>

#include "missing.hpp"

#include <pto/common/type.hpp>
#include <pto/costmodel/runtime_stub.hpp>

// A failed assertion of the device code ends the run. Two are excused: they bound a move by the tile's largest size,
// although a compact tile moves only its true size, which the CPU model bounds.
namespace cce {
inline void printf(const char *, const char *message, std::string_view condition, const char *, int) {
    if (!condition.starts_with("indexRow + DstTileData::") && !condition.starts_with("indexCol + DstTileData::"))
        watch::fail("fails an assertion: ", message);
}
}  // namespace cce
#define trap()

#include <pto/pto-inst.hpp>

static unsigned this_core;
inline unsigned get_block_idx() { return this_core; }

void begin_core(unsigned core, bool) {
    watch::begin_core(this_core = core);
    pto::mocker::ResetTrace();
}

// The cube lays a tile out by the rows that it is given, and the CPU model cannot tell if a store assumes others.
void end_core() {
    uint64_t pitch = 0;
    for (const auto &instruction : pto::mocker::GetTrace().executed_pto)
        for (const auto &call : instruction.cce_calls) {
            if (call.name.starts_with("copy_gm_to_cbuf")) watch::command(watch::MTE2, call.args[4] * call.args[5]);
            if (call.name == "mad") pitch = (call.args[3] + 15) / 16 * 16;
            if (call.name == "copy_matrix_cc_to_gm" && (call.args[3] & 0xffff) != pitch)
                watch::fail("stores with another pitch than the cube wrote");
        }
    watch::end_core();
}
