// What the stand-ins for the CUDA driver and for TensorRT share.

#pragma once

#include <cstdio>
#include <cstdlib>
#include <functional>
#include <string>

// Whether the test asked for this, in the comma-separated variable STAND_IN.
inline bool asked(std::string const& quirk) {
    char const* const quirks = getenv("STAND_IN");
    return quirks && ("," + std::string(quirks) + ",").find("," + quirk + ",") != std::string::npos;
}

// A breach of NVIDIA's rules, which the real libraries might answer with silent damage.
inline void demand(bool kept, char const* rule) {
    if (kept) return;
    fprintf(stderr, "stand-in: broken rule: %s\n", rule);
    abort();
}

// Everything that must be freed holds one of these. The count is printed at exit.
struct Counted {
    Counted();
    ~Counted();
};

// Work runs only when the stream is waited for, so that a missing wait shows.
void enqueue(std::function<void()> work);
bool capturing();
void demand_idle();
void demand_gpu_memory(void const* address, size_t bytes);
