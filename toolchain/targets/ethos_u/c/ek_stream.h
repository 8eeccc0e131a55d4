/* Feeds real values to a model in TensorFlow Lite Micro, and carries its state from run to run. It is C++. */
#ifndef EK_STREAM_H
#define EK_STREAM_H

#include <math.h>
#include <string.h>

#include "ek_tflm.h"

/* How the compiled file takes one input. */
struct ek_input {
    int index; /* among the interpreter's inputs */
    size_t count;
    ek_type type;
    float scale; /* an integer stands for (integer - zero_point) * scale */
    int32_t zero_point;
    size_t channels; /* where the file has them last and the float model first. Otherwise 1 */
    size_t cells;    /* the values of one such channel */
};

/* An input that takes what the run before gave. */
struct ek_state {
    const ek_input *input;
    size_t offset; /* of its bytes, in the stream's memory */
    size_t bytes;
    bool is_from_tail;
    int source;    /* among the tail's results, or else the compiled file's outputs */
    bool is_alike; /* the source has the input's own type, scale and order */
    size_t initial_count;
    const float *initial; /* one value for all, or one for each */
};

/* One stream of sound or frames. Several may take turns on one interpreter, each with its own `memory`. */
struct ek_stream {
    tflite::MicroInterpreter *interpreter;
    ek_decoder *decoder;
    ek_tensor *outputs; /* room for each of the model's */
    int state_count;
    const ek_state *states;
    uint8_t *memory; /* aligned to 8 bytes. The state cannot wait in the arena, where outputs and inputs overlap */
};

inline long ek_rounded(const ek_input &input, float value, float lowest, float highest) {
    float level = rintf(value / input.scale) + static_cast<float>(input.zero_point);
    return lrintf(fminf(fmaxf(level, lowest), highest));
}

/* Stores one real value of an input, rounded as the gate rounded it. `at` counts in the float model's order. */
inline void ek_store(const ek_input &input, size_t at, float value, void *data) {
    size_t inside = at % (input.channels * input.cells);
    size_t place = at - inside + inside % input.cells * input.channels + inside / input.cells;
    switch (input.type) {
    case EK_INT8:
        static_cast<int8_t *>(data)[place] = static_cast<int8_t>(ek_rounded(input, value, INT8_MIN, INT8_MAX));
        break;
    case EK_UINT8:
        static_cast<uint8_t *>(data)[place] = static_cast<uint8_t>(ek_rounded(input, value, 0, UINT8_MAX));
        break;
    case EK_INT16:
        static_cast<int16_t *>(data)[place] = static_cast<int16_t>(ek_rounded(input, value, INT16_MIN, INT16_MAX));
        break;
    case EK_INT32:
        static_cast<int32_t *>(data)[place] = static_cast<int32_t>(lrintf(value / input.scale));
        break;
    case EK_INT64:
        static_cast<int64_t *>(data)[place] = llrintf(value / input.scale);
        break;
    default:
        static_cast<float *>(data)[place] = value;
    }
}

/* Fills an input with real values, in the float model's order. */
inline void ek_tflm_feed(tflite::MicroInterpreter &interpreter, const ek_input &input, const float values[]) {
    void *data = interpreter.input(input.index)->data.data;
    for (size_t at = 0; at < input.count; at++) ek_store(input, at, values[at], data);
}

/* Starts a new recording. A state's first value is seldom bytes of zero, so call this before the first step too. */
inline void ek_stream_reset(const ek_stream &stream) {
    for (int number = 0; number < stream.state_count; number++) {
        const ek_state &state = stream.states[number];
        for (size_t at = 0; at < state.input->count; at++) {
            ek_store(*state.input, at, state.initial[at % state.initial_count], stream.memory + state.offset);
        }
    }
}

/* Runs the model on the stream's state and the other inputs, which you have filled, and keeps the next state. */
inline bool ek_stream_step(const ek_stream &stream) {
    tflite::MicroInterpreter &interpreter = *stream.interpreter;
    for (int number = 0; number < stream.state_count; number++) {
        const ek_state &state = stream.states[number];
        memcpy(interpreter.input(state.input->index)->data.data, stream.memory + state.offset, state.bytes);
    }
    if (interpreter.Invoke() != kTfLiteOk) return false;

    ek_tflm_outputs(interpreter, stream.decoder->model, stream.outputs);
    bool has_run_tail = false;
    for (int number = 0; number < stream.state_count; number++) {
        const ek_state &state = stream.states[number];
        if (state.is_from_tail && !has_run_tail) {
            ek_run_tail(stream.decoder, stream.outputs);
            has_run_tail = true;
        }
        const ek_tensor *next = &(state.is_from_tail ? stream.decoder->results : stream.outputs)[state.source];
        uint8_t *kept = stream.memory + state.offset;
        if (state.is_alike) {
            memcpy(kept, next->data, state.bytes);
        } else {
            for (size_t at = 0; at < state.input->count; at++) ek_store(*state.input, at, ek_value(next, at), kept);
        }
    }
    return true;
}

#endif
