// Stands in for the part of TensorFlow Lite Micro that a bundle uses. These are our own declarations.
//
// Invoke leaves the inputs in inputs.bin, runs the command $INVOKE, and takes the outputs from outputs.bin.
// The test gives the tensors' sizes as INPUT_BYTES and OUTPUT_BYTES, and the file's length as NETWORK_BYTES.
#pragma once
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#include <vector>

#define MicroPrintf(...) (printf(__VA_ARGS__), puts(""))

enum TfLiteStatus { kTfLiteOk, kTfLiteError };

struct TfLiteTensor {
    union {
        void *data;
    } data;
    size_t bytes;
};

namespace tflite {

inline void InitializeTarget() {}

inline const void *GetModel(const void *network) {
    FILE *file = fopen("network.bin", "wb");
    fwrite(network, 1, NETWORK_BYTES, file);
    fclose(file);
    return network;
}

template <unsigned Room> struct MicroMutableOpResolver {
    unsigned added = 0;
    TfLiteStatus AddEthosU() { return ++added <= Room ? kTfLiteOk : kTfLiteError; }
};

struct MicroAllocator {
    uint8_t *next;
    static MicroAllocator *Create(uint8_t *arena, size_t) {
        static MicroAllocator allocator = {arena};
        return &allocator;
    }
};

class MicroInterpreter {
  public:
    template <typename Resolver>
    MicroInterpreter(const void *, const Resolver &, MicroAllocator *allocator) {
        for (size_t bytes : {INPUT_BYTES}) inputs_.push_back(allocated(allocator, bytes));
        used_ = 0; // Outputs may lie where inputs did, as in the real arena.
        for (size_t bytes : {OUTPUT_BYTES}) outputs_.push_back(allocated(allocator, bytes));
    }
    TfLiteStatus AllocateTensors() { return kTfLiteOk; }
    TfLiteStatus Reset() { return kTfLiteOk; }
    size_t arena_used_bytes() const { return used_; }
    size_t inputs_size() const { return inputs_.size(); }
    size_t outputs_size() const { return outputs_.size(); }
    TfLiteTensor *input(size_t at) { return &inputs_.at(at); }
    TfLiteTensor *output(size_t at) { return &outputs_.at(at); }

    TfLiteStatus Invoke() {
        FILE *file = fopen("inputs.bin", "wb");
        for (TfLiteTensor &each : inputs_) fwrite(each.data.data, 1, each.bytes, file);
        fclose(file);
        if (system(getenv("INVOKE"))) return kTfLiteError;
        file = fopen("outputs.bin", "rb");
        for (TfLiteTensor &each : outputs_) {
            if (fread(each.data.data, 1, each.bytes, file) != each.bytes) abort();
        }
        fclose(file);
        return kTfLiteOk;
    }

  private:
    TfLiteTensor allocated(MicroAllocator *allocator, size_t bytes) {
        TfLiteTensor tensor = {{allocator->next + used_}, bytes};
        used_ += (bytes + 15) / 16 * 16;
        return tensor;
    }
    size_t used_ = 0;
    std::vector<TfLiteTensor> inputs_;
    std::vector<TfLiteTensor> outputs_;
};

} // namespace tflite
