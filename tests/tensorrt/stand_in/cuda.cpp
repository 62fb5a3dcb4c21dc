// A CUDA driver that runs the real kernels on the CPU, and checks how it is used.

#include <unistd.h>
#include <vector_functions.h>

#include <cmath>
#include <cstring>
#include <map>
#include <optional>
#include <vector>

#include "stand_in.h"

static uint3 blockIdx, blockDim, threadIdx;
#include "../../../src/engine/tensorrt/kernels.cu"

namespace {

enum Status { kSuccess = 0, kOutOfMemory = 2, kNoDevice = 100, kIllegalAddress = 700 };
using Work = std::vector<std::function<void()>>;

struct Allocation {
    size_t bytes;
    bool visible_to_gpu;
};

struct Graph : Counted {
    Work work;
};

struct Tally {
    int live = 0, replays = 0, copies = 0, allocations = 0;
    ~Tally() {
        fprintf(stderr, "stand-in: {\"live\": %d, \"replays\": %d, \"copies\": %d, \"allocations\": %d}\n", live,
                replays, copies, allocations);
    }
} tally;

std::map<char const*, Allocation> memory;
Work pending;
std::optional<Work> captured;
thread_local void* current_context;

// Like a real GPU's, the failure lasts. It starts when the file that STAND_IN_FAILS_AT names appears.
Status health() {
    demand(current_context, "a call with no current context");
    char const* const trigger = getenv("STAND_IN_FAILS_AT");
    return trigger && access(trigger, F_OK) == 0 ? kIllegalAddress : kSuccess;
}

Status allocate(void** address, size_t bytes, bool visible_to_gpu) {
    demand(!captured, "an allocation during a capture");
    if (asked("small_memory") && bytes > (1 << 20)) return kOutOfMemory;
    if (health()) return health();
    *address = memset(malloc(bytes), 0xff, bytes);
    memory[static_cast<char*>(*address)] = {bytes, visible_to_gpu};
    ++tally.live, ++tally.allocations;
    return kSuccess;
}

Status release(void* address) {
    demand_idle();
    demand(memory.erase(static_cast<char*>(address)), "memory freed twice");
    free(address);
    --tally.live;
    return health();
}

Status copy(void* to, void const* from, size_t bytes, void const* gpu_side) {
    enqueue([=] {
        demand_gpu_memory(gpu_side, bytes);
        memcpy(to, from, bytes);
        ++tally.copies;
    });
    return health();
}

template <typename Object>
Status create(Object** handle) {
    *handle = new Object;
    return kSuccess;
}

template <typename Object>
Status destroy(Object* handle) {
    demand_idle();
    delete handle;
    return kSuccess;
}

template <typename T>
T argument(void** arguments, int index) {
    return *static_cast<T*>(arguments[index]);
}

}  // namespace

Counted::Counted() { ++tally.live; }
Counted::~Counted() { --tally.live; }
void enqueue(std::function<void()> work) { (captured ? *captured : pending).push_back(work); }
bool capturing() { return captured.has_value(); }
void demand_idle() { demand(pending.empty(), "something was freed while the GPU might use it"); }

void demand_gpu_memory(void const* address, size_t bytes) {
    auto const* const start = static_cast<char const*>(address);
    auto const found = memory.find(start);
    demand(found != memory.end() && found->second.visible_to_gpu && bytes <= found->second.bytes,
           "the GPU reached outside its memory");
}

extern "C" {

Status cuInit(unsigned) { return asked("no_device") ? kNoDevice : kSuccess; }
Status cuGetErrorString(Status, char const** text) { return *text = "the stand-in says so", kSuccess; }
Status cuDeviceGet(int* device, int) { return *device = 0, kSuccess; }
Status cuDeviceGetName(char* name, int, int) {
    return strcpy(name, asked("other_gpu") ? "Other" : "Stand-in"), kSuccess;
}
Status cuDevicePrimaryCtxRetain(void** context, int) { return ++tally.live, *context = &tally, kSuccess; }
Status cuDevicePrimaryCtxRelease_v2(int) { return --tally.live, kSuccess; }
Status cuCtxGetCurrent(void** context) { return *context = current_context, kSuccess; }
Status cuCtxSetCurrent(void* context) { return current_context = context, kSuccess; }
Status cuCtxSynchronize() { return health(); }
Status cuStreamCreate(Counted** stream, unsigned) { return create(stream); }
Status cuStreamDestroy_v2(Counted* stream) { return destroy(stream); }
Status cuModuleLoadData(Counted** module, void const*) { return create(module); }
Status cuModuleUnload(Counted* module) { return destroy(module); }
Status cuMemAlloc_v2(void** address, size_t bytes) { return allocate(address, bytes, true); }
Status cuMemHostAlloc(void** address, size_t bytes, unsigned flags) { return allocate(address, bytes, flags & 2); }
Status cuMemHostGetDevicePointer_v2(void** address, void* host, unsigned) { return *address = host, kSuccess; }
Status cuMemFree_v2(void* address) { return release(address); }
Status cuMemFreeHost(void* address) { return release(address); }
Status cuMemcpyHtoDAsync_v2(void* to, void const* from, size_t bytes, void*) { return copy(to, from, bytes, to); }
Status cuMemcpyDtoHAsync_v2(void* to, void const* from, size_t bytes, void*) { return copy(to, from, bytes, from); }
Status cuStreamBeginCapture_v2(void*, int) { return captured.emplace(), kSuccess; }
Status cuGraphDestroy(Graph* graph) { return delete graph, kSuccess; }
Status cuGraphExecDestroy(Graph* graph) { return destroy(graph); }

Status cuDeviceGetAttribute(int* value, int attribute, int) {
    constexpr int kIntegrated = 18;
    *value = attribute == kIntegrated ? asked("integrated") : 8;
    return kSuccess;
}

Status cuMemGetInfo_v2(size_t* free, size_t* total) {
    *free = *total = size_t(8) << 30;
    for (auto const& [address, allocation] : memory) *free -= allocation.bytes;
    if (asked("leak")) *free -= size_t(tally.replays) << 24;
    return health();
}

Status cuStreamSynchronize(void*) {
    demand(!captured, "a wait during a capture");
    for (auto const& work : pending) work();
    pending.clear();
    return health();
}

Status cuStreamEndCapture(void*, Graph** graph) {
    create(graph);
    if (!asked("empty_graph")) (*graph)->work = *captured;
    captured.reset();
    return kSuccess;
}

Status cuGraphInstantiateWithFlags(Graph** runnable, Graph* graph, unsigned long long) {
    create(runnable);
    (*runnable)->work = graph->work;
    return kSuccess;
}

Status cuGraphLaunch(Graph* graph, void*) {
    for (auto const& work : graph->work) enqueue(work);
    ++tally.replays;
    return health();
}

Status cuModuleGetFunction(void** kernel, void*, char const* name) {
    *kernel = strcmp(name, "convert") == 0 ? reinterpret_cast<void*>(convert) : reinterpret_cast<void*>(resample);
    return kSuccess;
}

Status cuLaunchKernel(void* kernel, unsigned across, unsigned down, unsigned layers, unsigned width, unsigned height,
                      unsigned, unsigned, void*, void** arguments, void**) {
    auto const number = [&](int index) { return argument<int>(arguments, index); };
    std::function<void()> thread;
    if (kernel == reinterpret_cast<void*>(convert)) {
        auto* const frame = argument<uchar4*>(arguments, 4);
        demand_gpu_memory(argument<void*>(arguments, 0), 1);
        demand_gpu_memory(frame, size_t(number(2)) * number(3) * sizeof *frame);
        thread =
            std::bind(convert, argument<unsigned char*>(arguments, 0), Format(number(1)), number(2), number(3), frame);
    } else {
        auto* const cuts = argument<Cut*>(arguments, 0);
        auto* const planes = argument<void*>(arguments, 5);
        demand_gpu_memory(cuts, layers * sizeof *cuts);
        demand_gpu_memory(planes, size_t(layers) * 3 * number(1) * number(2) * (number(4) ? 2 : 4));
        thread = std::bind(resample, cuts, number(1), number(2), number(3), number(4), planes);
    }
    enqueue([=] {
        blockDim = {width, height, 1};
        for (unsigned z = 0; z < layers; ++z) {
            for (unsigned y = 0; y < down * height; ++y) {
                for (unsigned x = 0; x < across * width; ++x) {
                    blockIdx = {x / width, y / height, z};
                    threadIdx = {x % width, y % height, 0};
                    thread();
                }
            }
        }
    });
    return health();
}

}  // extern "C"
