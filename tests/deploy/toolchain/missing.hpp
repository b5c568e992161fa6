// Names that ptoas 0.80 uses and the pinned headers lack outside the device compiler.
#pragma once
#include <cstdint>

#include "watch.hpp"

enum { EVENT_ID1 = 1, EVENT_ID2, EVENT_ID3, EVENT_ID4, EVENT_ID5, EVENT_ID6, EVENT_ID7 };
enum class cache_line_t { SINGLE_CACHE_LINE };
inline void dcci(void *, cache_line_t) {}
