// Calls the C library as a C++ application with many models would, for kit/c.py.
//
// It reads requests from its input, as binary numbers, and prints a line of JSON for each. Every buffer is allocated
// in its exact size, so that the sanitizers see any step beyond one.
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "edgekiln/edgekiln.h"

// Each test lists its own.
extern const ek_model *const MODELS[];
extern const ek_join *const JOINS[];
extern const size_t WORKSPACES[][2]; // the whole one, and a small one

enum { DECODE, RUN_TAIL, FILL_INPUT, CROP };

static void *bytes(size_t size) {
    void *read = malloc(size);
    if (fread(read, 1, size, stdin) != size) exit(0);
    return read;
}

template <typename Number> static Number next() {
    Number number;
    if (fread(&number, sizeof number, 1, stdin) != 1) exit(0);
    return number;
}

static void print_floats(const char *key, const float *values, size_t count) {
    printf("\"%s\": [", key);
    for (size_t at = 0; at < count; at++) {
        float value = values[at];
        if (isfinite(value)) printf("%s%.9g", at ? "," : "", value);
        else printf("%s%s", at ? "," : "", isnan(value) ? "NaN" : value > 0 ? "Infinity" : "-Infinity");
    }
    printf("], ");
}

static void print_hex(const char *key, const uint8_t *values, size_t count) {
    printf("\"%s\": \"", key);
    for (size_t at = 0; at < count; at++) {
        putchar_unlocked("0123456789abcdef"[values[at] >> 4]);
        putchar_unlocked("0123456789abcdef"[values[at] & 15]);
    }
    printf("\", ");
}

static void print_answer(ek_decoder *decoder, const ek_answer &answer, size_t pixels) {
    printf("{");
    print_hex("label", reinterpret_cast<const uint8_t *>(answer.label), strlen(answer.label));
    print_floats("box", reinterpret_cast<const float *>(&answer.box), 4);
    if (answer.is_rotated) print_floats("corners", reinterpret_cast<const float *>(answer.corners), 8);
    if (answer.keypoint_count) {
        print_floats("keypoints", reinterpret_cast<const float *>(answer.keypoints), 3 * answer.keypoint_count);
    }
    if (answer.mask_weight_count) {
        uint8_t *mask = static_cast<uint8_t *>(calloc(pixels, 1));
        printf("\"area\": %zu, ", ek_draw_mask(decoder, &answer, 1, mask, 0));
        print_hex("mask", mask, pixels);
        free(mask);
    }
    printf("\"class_id\": %d, \"score\": %.9g}", answer.class_id, answer.score);
}

static void decode(ek_decoder *decoder, const ek_tensor outputs[]) {
    int width = next<int32_t>();
    int height = next<int32_t>();
    int count = ek_decode(decoder, outputs, width, height, next<float>());
    printf("\"count\": %d, \"ran_out_of_room\": %d, \"answers\": [", count, decoder->ran_out_of_room);
    for (int at = 0; at < count; at++) {
        if (at) printf(",");
        print_answer(decoder, decoder->answers[at], static_cast<size_t>(width) * height);
    }
    printf("], ");
}

static void run_tail(ek_decoder *decoder, const ek_model *model, const ek_tensor outputs[]) {
    ek_run_tail(decoder, outputs);
    for (int at = 0; at < model->result_count; at++) {
        const ek_output &result = model->results[at];
        float *values = static_cast<float *>(malloc(result.count * sizeof(float)));
        ek_read(&decoder->results[at], result.count, values);
        print_floats(result.name, values, result.count);
        free(values);
    }
}

static ek_tensor read_output(const ek_model *model, int at) {
    ek_tensor tensor = ek_output_at(model, at, bytes(next<int32_t>()));
    int blocks = next<int32_t>();
    int cells = next<int32_t>();
    int block_size = next<int32_t>();
    if (blocks && !ek_set_blocks(&tensor, &model->outputs[at], blocks, cells, block_size)) abort();
    return tensor;
}

static void read_outputs(int request, const ek_model *model, const size_t workspaces[2]) {
    size_t size = workspaces[next<int32_t>()];
    char *memory = static_cast<char *>(malloc(size + 1));
    ek_decoder decoder;
    if (!ek_decoder_init(&decoder, model, memory + 1, size)) abort(); // as badly aligned as can be

    ek_tensor *outputs = new ek_tensor[model->output_count];
    for (int at = 0; at < model->output_count; at++) outputs[at] = read_output(model, at);
    if (request == DECODE) decode(&decoder, outputs);
    else run_tail(&decoder, model, outputs);
    for (int at = 0; at < model->output_count; at++) free(const_cast<void *>(outputs[at].data));
    delete[] outputs;
    free(memory);
}

static ek_image read_image() {
    ek_image image = {};
    image.width = next<int32_t>();
    image.height = next<int32_t>();
    image.pitch = next<int32_t>();
    image.color = static_cast<ek_color>(next<int32_t>());
    image.pixels = static_cast<uint8_t *>(bytes(next<int32_t>()));
    return image;
}

static void fill_input(const ek_model *model) {
    ek_image image = read_image();
    size_t size = next<int32_t>();
    uint8_t *input = static_cast<uint8_t *>(malloc(size));
    if (ek_fill_input(model, &image, input, 0)) print_hex("input", input, size);
    free(input);
    free(const_cast<uint8_t *>(image.pixels));
}

// Cuts an object out, and then moves that same object as if it had been found in the crop.
static void crop(const ek_join *join) {
    ek_image frame = read_image();
    ek_answer object = {};
    object.class_id = next<int32_t>();
    object.score = next<float>();
    object.box = next<ek_box>();
    object.is_rotated = next<int32_t>();
    for (int at = 0; object.is_rotated && at < 4; at++) object.corners[at] = next<ek_point>();
    object.keypoint_count = next<int32_t>();
    object.keypoints = static_cast<ek_keypoint *>(bytes(object.keypoint_count * sizeof(ek_keypoint)));
    ek_crop found;
    if (ek_crop_of(join, &object, frame.width, frame.height, &found)) {
        size_t size = ek_crop_bytes(&found, frame.color);
        uint8_t *memory = static_cast<uint8_t *>(malloc(size));
        ek_image cut = ek_cut_out(join, &found, &frame, memory);
        printf("\"size\": [%d, %d], \"moved\": ", cut.width, cut.height);
        ek_move_to_frame(&object, &found, frame.width, frame.height);
        object.label = "";
        print_answer(nullptr, object, 0);
        printf(", ");
        print_hex("pixels", cut.pixels, size);
        free(memory);
    }
    free(object.keypoints);
    free(const_cast<uint8_t *>(frame.pixels));
}

int main() {
    for (;;) {
        int request = next<int32_t>();
        int model = next<int32_t>();
        printf("{");
        if (request == FILL_INPUT) fill_input(MODELS[model]);
        else if (request == CROP) crop(JOINS[model]);
        else read_outputs(request, MODELS[model], WORKSPACES[model]);
        printf("\"done\": true}\n");
    }
}
