// A TensorRT behind NVIDIA's own 10.x headers, in a copy whose pure virtual functions trap.
// Its plan is the ONNX that it was given, and infer.py runs that.

#include <NvInfer.h>
#include <NvOnnxParser.h>
#include <cuda_fp16.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <memory>
#include <stdexcept>
#include <vector>

#include "stand_in.h"

using namespace nvinfer1;

namespace {

ILogger* logger;

void complain(char const* message) { logger->log(ILogger::Severity::kERROR, message); }

size_t count(Dims const& shape) {
    size_t values = 1;
    for (int axis = 0; axis < shape.nbDims; ++axis) values *= shape.d[axis];
    return values;
}

// NVIDIA's classes forward each call to an implementation, which is the same object here.
template <typename Face, typename Implementation>
struct Joined : Face, Implementation, Counted {
    Joined() { this->mImpl = this; }
};

struct Header {
    int32_t minor;
    pid_t builder;
    bool half_io, half_inside;
    Dims shapes[3];
    size_t onnx_length;
};

class Python {
public:
    explicit Python(std::string const& onnx) {
        int ends[2];
        demand(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) == 0, "no socket pair");
        if ((child_ = fork()) == 0) {
            dup2(ends[1], 0), dup2(ends[1], 1);
            execl(getenv("PYTHON"), getenv("PYTHON"), INFER_PY, nullptr);
            _exit(1);
        }
        close(ends[1]);
        socket_ = ends[0];
        int64_t const length = onnx.size();
        write(&length, sizeof length), write(onnx.data(), length);
    }

    ~Python() { close(socket_), waitpid(child_, nullptr, 0); }

    Dims run(Dims const& shape, std::vector<float>& values) {
        write(shape.d, 4 * sizeof(int64_t)), write(values.data(), values.size() * sizeof(float));
        int64_t rank;
        read(&rank, sizeof rank);
        Dims answer{int32_t(rank), {}};
        read(answer.d, rank * sizeof(int64_t));
        values.resize(count(answer));
        read(values.data(), values.size() * sizeof(float));
        return answer;
    }

private:
    void write(void const* bytes, size_t length) {
        demand(send(socket_, bytes, length, 0) == ssize_t(length), "infer.py ended");
    }
    void read(void* bytes, size_t length) {
        demand(recv(socket_, bytes, length, MSG_WAITALL) == ssize_t(length), "infer.py ended");
    }

    int socket_;
    pid_t child_;
};

struct Runtime;
char const* const kNames[] = {"images", "output", "unread"};

struct Engine : Joined<ICudaEngine, apiv::VCudaEngine> {
    Header header;
    std::unique_ptr<Python> python;
    int* siblings;
    int contexts = 0;

    ~Engine() override { demand(contexts == 0, "an engine went before its context"), --*siblings; }
    IExecutionContext* createExecutionContext(ExecutionContextAllocationStrategy) noexcept override;
    int32_t getNbIOTensors() const noexcept override { return 3; }
    char const* getIOTensorName(int32_t index) const noexcept override { return index < 3 ? kNames[index] : nullptr; }
    TensorFormat getTensorFormat(char const*) const noexcept override { return TensorFormat::kLINEAR; }

    TensorIOMode getTensorIOMode(char const* name) const noexcept override {
        return name == kNames[0] ? TensorIOMode::kINPUT : TensorIOMode::kOUTPUT;
    }

    DataType getTensorDataType(char const*) const noexcept override {
        return asked("int8_io") ? DataType::kINT8 : header.half_io ? DataType::kHALF : DataType::kFLOAT;
    }

    Dims getProfileShape(char const*, int32_t, OptProfileSelector which) const noexcept override {
        return header.shapes[int(which)];
    }

    Dims getTensorShape(char const*) const noexcept override {
        Dims shape = header.shapes[0];
        for (int axis = 0; axis < 4; ++axis) {
            if (shape.d[axis] != header.shapes[2].d[axis]) shape.d[axis] = -1;
        }
        return shape;
    }
};

struct Context : Joined<IExecutionContext, apiv::VExecutionContext> {
    Engine& engine;
    Dims input{}, output{};
    void* addresses[3] = {};
    int reshapes = 0;
    bool has_run = false;

    explicit Context(Engine& engine) : engine(engine) { ++engine.contexts; }
    ~Context() override { demand_idle(), --engine.contexts; }

    bool setInputShape(char const*, Dims const& shape) noexcept override {
        for (int axis = 0; axis < 4; ++axis) {
            if (shape.d[axis] < engine.header.shapes[0].d[axis] || shape.d[axis] > engine.header.shapes[2].d[axis]) {
                return complain("the shape is outside the profile"), false;
            }
        }
        std::vector<float> values(count(input = shape));
        output = engine.python->run(shape, values);
        ++reshapes, has_run = false;
        return true;
    }

    Dims getTensorShape(char const* name) const noexcept override { return name == kNames[1] ? output : Dims2(1, 5); }

    bool setTensorAddress(char const* name, void* address) noexcept override {
        void*& bound = addresses[std::find(kNames, kNames + 3, name) - kNames];
        demand(!bound, "an address was bound twice");
        return bound = address, true;
    }

    bool enqueueV3(cudaStream_t) noexcept override {
        demand(has_run || !capturing(), "the first run at a shape was captured");
        if (capturing() && asked("no_capture")) return complain("this engine has a loop"), false;
        has_run = true;
        enqueue([this, shaped = reshapes] { demand(shaped == reshapes, "a graph outlived its shape"), run(); });
        return true;
    }

    void run() {
        Header const& header = engine.header;
        size_t const width = header.half_io ? 2 : 4;
        demand_gpu_memory(addresses[0], count(input) * width);
        demand_gpu_memory(addresses[1], count(output) * width);
        demand_gpu_memory(addresses[2], 5 * width);
        std::vector<float> values(count(input));
        auto const* const from = addresses[0];
        for (size_t at = 0; at < values.size(); ++at) {
            values[at] =
                header.half_io ? float(static_cast<__half const*>(from)[at]) : static_cast<float const*>(from)[at];
        }
        engine.python->run(input, values);
        bool const zeros = asked("zeros") || (asked("old_engines_rot") && header.builder != getpid());
        bool const overflows = asked("fp16_overflows") && header.half_inside;
        for (size_t at = 0; at < values.size(); ++at) {
            float const value = zeros ? 0.0f : overflows ? NAN : asked("skewed") ? values[at] * 1.2f : values[at];
            if (header.half_io) {
                static_cast<__half*>(addresses[1])[at] = __half(value);
            } else {
                static_cast<float*>(addresses[1])[at] = value;
            }
        }
    }
};

IExecutionContext* Engine::createExecutionContext(ExecutionContextAllocationStrategy) noexcept {
    return asked("no_context") ? nullptr : new Context(*this);
}

int32_t minor() { return NV_TENSORRT_MINOR + asked("next_minor"); }

struct Runtime : Joined<IRuntime, apiv::VRuntime> {
    int engines = 0;

    ~Runtime() override { demand(engines == 0, "a runtime went before its engine"); }

    ICudaEngine* deserializeCudaEngine(void const* plan, size_t length) noexcept override {
        Header header{};
        memcpy(&header, plan, std::min(length, sizeof header));
        if (length != sizeof header + header.onnx_length) return complain("the plan is cut short"), nullptr;
        if (header.minor != minor()) return complain("the plan is from another version"), nullptr;
        auto* const engine = new Engine;
        engine->header = header;
        engine->python =
            std::make_unique<Python>(std::string(static_cast<char const*>(plan) + sizeof header, header.onnx_length));
        ++*(engine->siblings = &engines);
        return engine;
    }
};

struct Memory : Joined<IHostMemory, apiv::VHostMemory> {
    mutable std::string bytes;
    void* data() const noexcept override { return bytes.data(); }
    size_t size() const noexcept override { return bytes.size(); }
};

// The shapes of the build in progress.
Dims shapes[3];

struct Input : Joined<ITensor, apiv::VTensor> {
    char const* getName() const noexcept override { return kNames[0]; }
    void setDimensions(Dims const& shape) noexcept override { std::fill_n(shapes, 3, shape); }
};

struct Profile : Joined<IOptimizationProfile, apiv::VOptimizationProfile> {
    bool setDimensions(char const*, OptProfileSelector which, Dims const& shape) noexcept override {
        return shapes[int(which)] = shape, true;
    }
};

struct Definition : Joined<INetworkDefinition, apiv::VNetworkDefinition> {
    std::string onnx;
    mutable Input input;
    int32_t getNbInputs() const noexcept override { return 1; }
    ITensor* getInput(int32_t) const noexcept override { return &input; }
};

struct Parser : nvonnxparser::IParser, Counted {
    Definition* network;
    int getNbErrors() const noexcept override { return 0; }

    bool parse(void const* onnx, size_t length, char const*) noexcept override {
        network->onnx.assign(static_cast<char const*>(onnx), length);
        return !asked("parser_refuses");
    }
};

struct Config : Joined<IBuilderConfig, apiv::VBuilderConfig> {
    IProgressMonitor* monitor;
    void setProgressMonitor(IProgressMonitor* given) noexcept override { monitor = given; }
    void setMaxAuxStreams(int32_t) noexcept override {}
    int32_t addOptimizationProfile(IOptimizationProfile const*) noexcept override { return 0; }
};

struct Builder : Joined<IBuilder, apiv::VBuilder> {
    Profile profile;
    IBuilderConfig* createBuilderConfig() noexcept override { return new Config; }
    IOptimizationProfile* createOptimizationProfile() noexcept override { return &profile; }

    INetworkDefinition* createNetworkV2(NetworkDefinitionCreationFlags flags) noexcept override {
        demand(flags == 1U << uint32_t(NetworkDefinitionCreationFlag::kSTRONGLY_TYPED), "a weakly typed network");
        return new Definition;
    }

    IHostMemory* buildSerializedNetwork(INetworkDefinition& network, IBuilderConfig& config) noexcept override {
        auto* const monitor = static_cast<Config&>(config).monitor;
        monitor->phaseStart("Building", nullptr, 1);
        demand(monitor->stepComplete("Building", 0), "the build was cancelled");
        monitor->phaseFinish("Building");
        if (asked("builder_grumbles")) complain("skipping a tactic");
        if (asked("builder_fails")) return complain("no tactic fits in memory"), nullptr;
        auto const& onnx = static_cast<Definition&>(network).onnx;
        bool const half_inside = onnx.find(":fp16") != std::string::npos;
        Header const header{minor(),    getpid(), asked("half_io"), half_inside, {shapes[0], shapes[1], shapes[2]},
                            onnx.size()};
        auto* const plan = new Memory;
        plan->bytes = std::string(reinterpret_cast<char const*>(&header), sizeof header) + onnx;
        return plan;
    }
};

}  // namespace

// Under another name, since the header promises that it never throws.
void* create_builder(void* log, int32_t) asm("createInferBuilder_INTERNAL");
void* create_builder(void* log, int32_t) {
    logger = static_cast<ILogger*>(log);
    if (asked("throws")) throw std::runtime_error("thrown from inside");
    return static_cast<IBuilder*>(new Builder);
}

extern "C" {

int32_t getInferLibMajorVersion() noexcept { return NV_TENSORRT_MAJOR + asked("next_major"); }
int32_t getInferLibMinorVersion() noexcept { return minor(); }
int32_t getInferLibPatchVersion() noexcept { return 0; }
int32_t getInferLibBuildVersion() noexcept { return 0; }

void* createInferRuntime_INTERNAL(void* log, int32_t) noexcept {
    logger = static_cast<ILogger*>(log);
    if (asked("wild_runtime")) return complain("CUDA initialisation failed"), reinterpret_cast<void*>(8);
    return static_cast<IRuntime*>(new Runtime);
}

void* createNvOnnxParser_INTERNAL(void* network, void*, int) noexcept {
    auto* const parser = new Parser;
    parser->network = static_cast<Definition*>(static_cast<INetworkDefinition*>(network));
    return static_cast<nvonnxparser::IParser*>(parser);
}

}  // extern "C"
