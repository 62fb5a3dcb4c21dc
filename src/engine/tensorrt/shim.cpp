// TensorRT's C++ interface as plain C, for shim.rs. It links to nothing of NVIDIA's: the caller loads the libraries
// and passes their factory functions in. No exception leaves it; a failure is logged, and returns false or null.

#include <NvInfer.h>
#include <NvOnnxParser.h>

#include <algorithm>
#include <exception>
#include <map>
#include <memory>
#include <mutex>
#include <stdexcept>
#include <string>

using namespace nvinfer1;

namespace {

using Log = void (*)(int32_t severity, char const* message);
using Progress = void (*)(void const* listener, char const* phase, int32_t done, int32_t steps);
using Store = void (*)(void* destination, void const* bytes, size_t length);
using Create = void* (*)(void* logger, int32_t version);
using CreateParser = void* (*)(void* network, void* logger, int version);

constexpr int32_t kMaxRank = 8;

struct Logger final : ILogger {
    Log sink = nullptr;
    void log(Severity severity, char const* message) noexcept override {
        sink(static_cast<int32_t>(severity), message);
    }
};

// Never destroyed: TensorRT keeps the first logger that it is given until the process ends.
Logger& logger() {
    static auto* const instance = new Logger;
    return *instance;
}

template <typename Work>
auto guarded(Work work) noexcept -> decltype(work()) {
    try {
        return work();
    } catch (std::exception const& error) {
        logger().log(ILogger::Severity::kERROR, error.what());
    } catch (...) {
        logger().log(ILogger::Severity::kERROR, "an unknown C++ exception");
    }
    return {};
}

template <typename T>
T require(T result, char const* failure) {
    if (!result) throw std::runtime_error(failure);
    return result;
}

template <typename T>
std::unique_ptr<T> own(T* object, char const* failure) {
    return std::unique_ptr<T>(require(object, failure));
}

class Monitor final : public IProgressMonitor {
public:
    Monitor(Progress report, void const* listener) : report_(report), listener_(listener) {}

    void phaseStart(char const* phase, char const*, int32_t steps) noexcept override {
        guarded([&] {
            std::lock_guard<std::mutex> const held(lock_);
            return steps_[phase] = steps;
        });
        stepComplete(phase, -1);
    }

    bool stepComplete(char const* phase, int32_t step) noexcept override {
        return guarded([&] {
            std::lock_guard<std::mutex> const held(lock_);
            report_(listener_, phase, step + 1, steps_[phase]);
            return true;
        });
    }

    void phaseFinish(char const*) noexcept override {}

private:
    Progress report_;
    void const* listener_;
    std::mutex lock_;
    std::map<std::string, int32_t> steps_;
};

Dims4 dims(int64_t const* shape) { return Dims4{shape[0], shape[1], shape[2], shape[3]}; }

}  // namespace

struct Headers {
    int32_t major, minor;
    bool rtx;
};

struct Recipe {
    void const* onnx;
    size_t onnx_length;
    int64_t smallest[4], usual[4], largest[4];
    int32_t compute_capability;  // 0 builds for this machine's GPU.
};

struct Tensor {
    int64_t shape[kMaxRank];
    int32_t rank;
    int32_t type;
    bool is_linear;
};

// Members go in reverse order, which is the order that TensorRT demands.
struct Network {
    std::unique_ptr<ICudaEngine> engine;
#ifdef TRT_MAJOR_RTX
    std::unique_ptr<IRuntimeConfig> config;
#endif
    std::unique_ptr<IExecutionContext> context;
    char const* name(int32_t tensor) const { return require(engine->getIOTensorName(tensor), "no such tensor"); }
};

extern "C" {

Headers culler_trt_start(Log log) noexcept {
    logger().sink = log;
#ifdef TRT_MAJOR_RTX
    return {NV_TENSORRT_MAJOR, NV_TENSORRT_MINOR, true};
#else
    return {NV_TENSORRT_MAJOR, NV_TENSORRT_MINOR, false};
#endif
}

bool culler_trt_build(Create create_builder, CreateParser create_parser, Recipe const* recipe, Progress report,
                      void const* listener, Store store, void* destination) noexcept {
    return guarded([&] {
        Monitor monitor(report, listener);
        auto const builder = own(static_cast<IBuilder*>(create_builder(&logger(), NV_TENSORRT_VERSION)), "no builder");
        // Every version then takes each layer's precision from the ONNX. From 11 on there is no other way.
#if NV_TENSORRT_MAJOR >= 11
        uint32_t const strongly_typed = 0;
#else
        uint32_t const strongly_typed = 1U << static_cast<uint32_t>(NetworkDefinitionCreationFlag::kSTRONGLY_TYPED);
#endif
        auto const network = own(builder->createNetworkV2(strongly_typed), "no network");
        auto const parser =
            own(static_cast<nvonnxparser::IParser*>(create_parser(network.get(), &logger(), NV_ONNX_PARSER_VERSION)),
                "no ONNX parser");
        if (!parser->parse(recipe->onnx, recipe->onnx_length)) {
            throw std::runtime_error(parser->getNbErrors() > 0 ? parser->getError(0)->desc() : "the ONNX was refused");
        }
        require(network->getNbInputs() == 1, "the network must have exactly one input");

        auto const config = own(builder->createBuilderConfig(), "no builder configuration");
        config->setProgressMonitor(&monitor);
        config->setMaxAuxStreams(0);
        auto* const input = network->getInput(0);
        if (std::equal(recipe->smallest, recipe->smallest + 4, recipe->largest)) {
            input->setDimensions(dims(recipe->usual));
        } else {
            auto* const profile = require(builder->createOptimizationProfile(), "no optimisation profile");
            require(profile->setDimensions(input->getName(), OptProfileSelector::kMIN, dims(recipe->smallest)) &&
                        profile->setDimensions(input->getName(), OptProfileSelector::kOPT, dims(recipe->usual)) &&
                        profile->setDimensions(input->getName(), OptProfileSelector::kMAX, dims(recipe->largest)) &&
                        config->addOptimizationProfile(profile) >= 0,
                    "the input sizes were refused");
        }
#ifdef TRT_MAJOR_RTX
        auto const target = recipe->compute_capability == 0
                                ? ComputeCapability::kCURRENT
                                : static_cast<ComputeCapability>(recipe->compute_capability);
        require(config->setNbComputeCapabilities(1) && config->setComputeCapability(target, 0),
                "the compute capability was refused");
#else
        require(recipe->compute_capability == 0, "only TensorRT-RTX builds for a GPU other than its own");
#endif
        auto const plan = own(builder->buildSerializedNetwork(*network, *config), "the builder gave no engine");
        store(destination, plan->data(), plan->size());
        return true;
    });
}

IRuntime* culler_trt_runtime(Create create_runtime) noexcept {
    return guarded([&] { return static_cast<IRuntime*>(create_runtime(&logger(), NV_TENSORRT_VERSION)); });
}

void culler_trt_runtime_free(IRuntime* runtime) noexcept { delete runtime; }

Network* culler_trt_network(IRuntime* runtime, void const* plan, size_t length) noexcept {
    return guarded([&] {
        auto network = std::make_unique<Network>();
        network->engine = own(runtime->deserializeCudaEngine(plan, length), "the engine was refused");
#ifdef TRT_MAJOR_RTX
        // It would otherwise compile for each new input shape in the background, and swap kernels that a graph holds.
        network->config = own(network->engine->createRuntimeConfig(), "no runtime configuration");
        network->config->setDynamicShapesKernelSpecializationStrategy(DynamicShapesKernelSpecializationStrategy::kNONE);
        network->context = own(network->engine->createExecutionContext(network->config.get()), "no execution context");
#else
        network->context = own(network->engine->createExecutionContext(), "no execution context");
#endif
        return network.release();
    });
}

void culler_trt_network_free(Network* network) noexcept { delete network; }

int32_t culler_trt_tensor_count(Network const* network) noexcept { return network->engine->getNbIOTensors(); }

bool culler_trt_is_input(Network const* network, int32_t index) noexcept {
    return guarded([&] { return network->engine->getTensorIOMode(network->name(index)) == TensorIOMode::kINPUT; });
}

// An input with open axes is given at the shape that the engine was tuned for. An output follows the input's shape.
bool culler_trt_tensor(Network const* network, int32_t index, Tensor* tensor) noexcept {
    return guarded([&] {
        auto const& engine = *network->engine;
        char const* const name = network->name(index);
        bool const is_input = culler_trt_is_input(network, index);
        tensor->is_linear = engine.getTensorFormat(name) == TensorFormat::kLINEAR;
        tensor->type = static_cast<int32_t>(engine.getTensorDataType(name));
        Dims shape = is_input ? engine.getTensorShape(name) : network->context->getTensorShape(name);
        require(shape.nbDims >= 0 && shape.nbDims <= kMaxRank, "a tensor has no shape");
        if (is_input && std::any_of(shape.d, shape.d + shape.nbDims, [](int64_t axis) { return axis < 0; })) {
            shape = engine.getProfileShape(name, 0, OptProfileSelector::kOPT);
            require(shape.nbDims >= 0 && shape.nbDims <= kMaxRank, "the input has no usual shape");
        }
        tensor->rank = shape.nbDims;
        std::copy(shape.d, shape.d + shape.nbDims, tensor->shape);
        return true;
    });
}

bool culler_trt_reshape(Network* network, int32_t index, int64_t const* shape) noexcept {
    return guarded([&] { return network->context->setInputShape(network->name(index), dims(shape)); });
}

bool culler_trt_bind(Network* network, int32_t index, uint64_t address) noexcept {
    return guarded(
        [&] { return network->context->setTensorAddress(network->name(index), reinterpret_cast<void*>(address)); });
}

bool culler_trt_enqueue(Network* network, cudaStream_t stream) noexcept {
    return guarded([&] { return network->context->enqueueV3(stream); });
}

}  // extern "C"
