// The GPU twins of frame/convert.rs and frame/resample.rs. `culler engines verify` compares them.

#include <cuda_fp16.h>

// As in preprocess.rs.
enum Format : unsigned { kYuyv, kUyvy, kNv12, kRgb24, kBgr24 };

struct Cut {
    uchar4 const* frame;
    int frame_width, frame_height;
    float source_left, source_top, source_width, source_height;
    int left, top, width, height;
};

static __device__ float to_level(float value) { return fminf(fmaxf(floorf(value + 0.5f), 0.0f), 255.0f); }

static __device__ uchar4 from_bt601(int y, int u, int v) {
    float const luma = fmaxf(y - 16, 0.0f) * (255.0f / 219.0f);
    float const blue = (u - 128) * (255.0f / 224.0f), red = (v - 128) * (255.0f / 224.0f);
    return make_uchar4(to_level(luma + 1.402f * red), to_level(luma - 0.344136f * blue - 0.714136f * red),
                       to_level(luma + 1.772f * blue), 0);
}

// A thread a pixel. Mapped memory bypasses the GPU's cache, so the raw frame is read here and nowhere else.
extern "C" __global__ void convert(unsigned char const* raw, Format format, int width, int height, uchar4* frame) {
    int const x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x >= width || y >= height) return;
    size_t const pixel = size_t(y) * width + x;
    if (format == kYuyv || format == kUyvy) {
        unsigned char const* const pair = raw + pixel / 2 * 4;
        frame[pixel] = format == kYuyv ? from_bt601(pair[x % 2 * 2], pair[1], pair[3])
                                       : from_bt601(pair[x % 2 * 2 + 1], pair[0], pair[2]);
    } else if (format == kNv12) {
        unsigned char const* const colour = raw + size_t(height + y / 2) * width + x / 2 * 2;
        frame[pixel] = from_bt601(raw[pixel], colour[0], colour[1]);
    } else {
        unsigned char const* const levels = raw + pixel * 3;
        int const red = format == kRgb24 ? 0 : 2;
        frame[pixel] = make_uchar4(levels[red], levels[1], levels[2 - red], 0);
    }
}

// Along one axis, the frame's pixels under a triangle that widens when shrinking.
struct Triangle {
    int first, end;
    float peak, slope;

    __device__ Triangle(int index, int count, float start, float length, int limit) {
        float const scale = length / count, radius = fmaxf(scale, 1.0f), centre = start + (index + 0.5f) * scale;
        first = fmaxf(floorf(centre - radius), 0.0f);
        end = fminf(ceilf(centre + radius), float(limit));
        peak = centre - 0.5f;
        slope = 1.0f / radius;
    }

    __device__ float weight(int at) const { return fmaxf(1.0f - fabsf(at - peak) * slope, 0.0f); }
};

struct Mean {
    float red = 0, green = 0, blue = 0, weights = 0;

    __device__ void add(uchar4 colour, float weight) {
        red += colour.x * weight, green += colour.y * weight, blue += colour.z * weight, weights += weight;
    }

    __device__ uchar4 colour() const {
        return make_uchar4(to_level(red / weights), to_level(green / weights), to_level(blue / weights), 0);
    }
};

// A thread a pixel of a network's input; the grid's third axis is the batch.
extern "C" __global__ void resample(Cut const* cuts, int width, int height, int padding, int as_half, void* planes) {
    int const x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x >= width || y >= height) return;
    Cut const cut = cuts[blockIdx.z];
    uchar4 colour = make_uchar4(padding, padding, padding, 0);
    if (x >= cut.left && x < cut.left + cut.width && y >= cut.top && y < cut.top + cut.height) {
        Triangle const across(x - cut.left, cut.width, cut.source_left, cut.source_width, cut.frame_width);
        Triangle const down(y - cut.top, cut.height, cut.source_top, cut.source_height, cut.frame_height);
        // Columns first, each rounded to a whole level, as on the CPU.
        Mean whole;
        for (int column = across.first; column < across.end; ++column) {
            Mean strip;
            for (int row = down.first; row < down.end; ++row) {
                strip.add(cut.frame[size_t(row) * cut.frame_width + column], down.weight(row));
            }
            whole.add(strip.colour(), across.weight(column));
        }
        colour = whole.colour();
    }
    unsigned char const levels[3] = {colour.x, colour.y, colour.z};
    for (int plane = 0; plane < 3; ++plane) {
        size_t const at = ((size_t(blockIdx.z) * 3 + plane) * height + y) * width + x;
        float const value = levels[plane] * (1.0f / 255.0f);
        if (as_half) {
            static_cast<__half*>(planes)[at] = __float2half(value);
        } else {
            static_cast<float*>(planes)[at] = value;
        }
    }
}
