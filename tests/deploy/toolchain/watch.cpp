// Checks a kernel's flags with one vector clock for each pipe, and prints its commands.
// Only the order within a pipe and the flags count, so a missing flag shows although the CPU runs everything in turn.
#include "watch.hpp"

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstdlib>
#include <map>
#include <unordered_map>

namespace watch {
namespace {
constexpr size_t GRANULE = 32;
using Clock = std::array<uint64_t, PIPES>;  // For each pipe, its last step that is known to have ended.

struct Access {
    int pipe = 0;
    uint64_t step = 0;  // 0 if there was none.
};
struct Granule {
    Access written, read;
    int unit_flag = OFF;
};
struct Flag {
    bool is_set = false;
    Clock clock{};
    uint64_t last_wait = 0;
};
struct Core {
    unsigned number;
    std::array<Clock, PIPES> clocks{};
    std::map<std::array<int, 3>, Flag> flags;
    std::unordered_map<uintptr_t, Granule> granules;
    std::map<uint64_t, Clock> handed_over;  // By the cube step that raised the unit flag.
    uint64_t cube_barrier = 0;
} core;

bool precedes(Access access, int pipe) { return core.clocks[pipe][access.pipe] >= access.step; }

void join(int pipe, const Clock &other) {
    for (int index = 0; index < PIPES; ++index) core.clocks[pipe][index] = std::max(core.clocks[pipe][index], other[index]);
}

template <typename Visit>
void each_granule(Region region, Visit visit) {
    for (size_t run = 0; run < region.count; ++run)
        for (size_t at = 0; at < region.bytes; at += GRANULE)
            visit(core.granules[reinterpret_cast<uintptr_t>(region.start) + run * region.pitch + at]);
}

Flag &flag_of(int from, int to, int id) {
    if (id < 0 || id > 7) fail("uses an event id outside 0 to 7");
    return core.flags[{from, to, id}];
}
}  // namespace

void fail(const char *what, const char *where) {
    std::fprintf(stderr, "flag check: core %u %s%s\n", core.number, what, where);
    std::_Exit(1);
}

void begin_core(unsigned number) { core = Core{number}; }

void end_core() {
    for (auto &[key, flag] : core.flags)
        if (flag.is_set) fail("leaves a flag set, which the next kernel would take");
    std::fflush(stdout);
}

void set(int from, int to, int id) {
    Flag &flag = flag_of(from, to, id);
    if (flag.is_set || !precedes({to, flag.last_wait}, from)) fail("can set a flag twice");
    flag.is_set = true;
    flag.clock = core.clocks[from];
}

void wait(int from, int to, int id) {
    Flag &flag = flag_of(from, to, id);
    if (!flag.is_set) fail("waits for a flag that is never set");
    flag.is_set = false;
    join(to, flag.clock);
    flag.last_wait = ++core.clocks[to][to];
}

void barrier(int pipe) {
    if (pipe == CUBE) core.cube_barrier = core.clocks[CUBE][CUBE];
}

void command(Pipe pipe, uint64_t elements) {
    ++core.clocks[pipe][pipe];
    const char *name = pipe == MTE1 ? "MTE1" : pipe == MTE2 ? "MTE2" : pipe == CUBE ? "CUBE" : "FIXP";
    if (std::getenv("WATCH_COMMANDS")) std::printf("%u %s %lu\n", core.number, name, elements);
}

void read(Pipe pipe, Region region) {
    each_granule(region, [&](Granule &granule) {
        if (!granule.written.step || !precedes(granule.written, pipe)) fail("can read too early from ", region.memory);
        granule.read = {pipe, core.clocks[pipe][pipe]};
    });
}

void write(Pipe pipe, Region region) {
    each_granule(region, [&](Granule &granule) {
        if (!precedes(granule.read, pipe)) fail("can write too early to ", region.memory);
        granule.written = {pipe, core.clocks[pipe][pipe]};
    });
}

void accumulate(Region region, bool adds, bool small, int unit_flag) {
    each_granule(region, [&](Granule &granule) {
        if (granule.unit_flag == FINAL) fail("multiplies into a tile whose unit flag is still raised");
        if (adds && small && granule.written.step > core.cube_barrier) fail("adds to a small tile with no barrier");
        granule.unit_flag = unit_flag;
    });
    write(CUBE, region);
    if (unit_flag == FINAL) core.handed_over[core.clocks[CUBE][CUBE]] = core.clocks[CUBE];
}

void drain(Region region, int unit_flag) {
    each_granule(region, [&](Granule &granule) {
        if (granule.unit_flag != unit_flag) fail("stores a tile whose unit flag does not match");
        if (unit_flag == FINAL) join(FIXP, core.handed_over[granule.written.step]);
        granule.unit_flag = OFF;
    });
    read(FIXP, region);
}
}  // namespace watch
