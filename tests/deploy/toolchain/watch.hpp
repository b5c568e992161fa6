// What a kernel on the CPU reports to watch.cpp. Pipes have the numbers of PTO's CPU model.
#pragma once
#include <cstddef>
#include <cstdint>

namespace watch {
enum Pipe { MTE1 = 2, MTE2 = 3, CUBE = 5, ALL = 6, FIXP = 7, PIPES };
enum UnitFlag { OFF = 0, PARTIAL = 2, FINAL = 3 };

// `count` runs of `bytes` each, which start `pitch` apart.
struct Region {
    const char *memory;
    const void *start;
    size_t bytes, count = 1, pitch = 0;
};

[[noreturn]] void fail(const char *what, const char *where = "");
void begin_core(unsigned core);
void end_core();
void set(int from, int to, int id);
void wait(int from, int to, int id);
void barrier(int pipe);
void command(Pipe pipe, uint64_t elements);
void read(Pipe pipe, Region region);
void write(Pipe pipe, Region region);
void accumulate(Region region, bool adds, bool small, int unit_flag);
void drain(Region region, int unit_flag);
}  // namespace watch
