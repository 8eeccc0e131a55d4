/* Stands in for Rockchip's runtime, and replays answers from the folder $REPLAY. With -DSMALL, it has only the
 * functions of the runtime for the RV1106, pads the input's rows, and gives int8 in blocks of 16 channels. As that one
 * does, it pads a channel's cells to a multiple of four, and each item of the first axis to whole blocks.
 *
 * tensors.txt has a line for the input and for each output: its rank, its shape, a scale and a zero point.
 * The outputs for an input are floats in SUM.bin, after a checksum of its pixels, or else in any.bin.
 * The last input is kept as input.bin. The table of layers' times is perf.txt. */
#include <math.h>
#include <rknn_api.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define BLOCK 16
#define PADDING 8

static rknn_tensor_attr tensors[32];
static uint32_t count, init_flags, has_outputs;
static uint8_t *pixels;
static float *answers[32];
static int8_t *integers[32];
static rknn_tensor_mem *bound[32];

static FILE *opened(const char *name, const char *mode) {
    char path[1024];
    snprintf(path, sizeof path, "%s/%s", getenv("REPLAY"), name);
    return fopen(path, mode);
}

int rknn_init(rknn_context *context, void *model, uint32_t size, uint32_t flags, void *more) {
    FILE *file = opened("tensors.txt", "r");
    for (count = 0; fscanf(file, "%u", &tensors[count].n_dims) == 1; count++) {
        rknn_tensor_attr *each = &tensors[count];
        each->n_elems = 1, each->index = count ? count - 1 : 0;
        for (uint32_t at = 0; at < each->n_dims; at++) fscanf(file, "%u", &each->dims[at]), each->n_elems *= each->dims[at];
        fscanf(file, "%f %d", &each->scale, &each->zp);
        each->size = each->size_with_stride = each->n_elems, each->type = RKNN_TENSOR_INT8;
        each->fmt = !count ? RKNN_TENSOR_NHWC : each->n_dims == 4 ? RKNN_TENSOR_NCHW : RKNN_TENSOR_UNDEFINED;
        answers[count] = calloc(each->n_elems, sizeof(float));
        integers[count] = calloc(each->n_elems, 1);
    }
    fclose(file);
    pixels = malloc(tensors[0].n_elems), *context = 1, init_flags = flags;
#ifdef SMALL
    if (size) return -6; /* the real one copies a buffer, and such a board has no room for the model twice */
#endif
    if (size) return memcmp(model, "RKNN", 4) ? -6 : 0;
    char magic[4] = {0};
    if (!(file = fopen(model, "rb"))) return -6;
    fread(magic, 1, sizeof magic, file), fclose(file);
    return memcmp(magic, "RKNN", 4) ? -6 : 0;
}

static rknn_tensor_attr native(uint32_t at) {
    rknn_tensor_attr each = tensors[at];
    uint32_t *dims = each.dims;
    if (!at) each.w_stride = dims[2] + PADDING, each.size_with_stride = dims[1] * each.w_stride * dims[3];
    if (at && each.n_dims == 4) {
        dims[1] = (dims[1] + BLOCK - 1) / BLOCK, dims[4] = BLOCK, each.n_dims = 5, each.fmt = RKNN_TENSOR_NC1HWC2;
        uint32_t cells = dims[2] * dims[3];
        if (cells % 4) dims[2] = 1, dims[3] = cells + 4 - cells % 4;
        each.n_elems = each.size_with_stride = dims[0] * dims[1] * dims[2] * dims[3] * BLOCK;
    }
    return each;
}

/* Where a value of the float model's output lies in the bound buffer. */
static uint32_t native_place(uint32_t at, uint32_t i) {
    const uint32_t *shape = tensors[at].dims;
    if (tensors[at].n_dims != 4) return i;
    rknn_tensor_attr layout = native(at);
    uint32_t cells = shape[2] * shape[3], channel = i / cells % shape[1], item = i / cells / shape[1];
    uint32_t block = item * layout.dims[1] + channel / BLOCK;
    return (block * layout.dims[2] * layout.dims[3] + i % cells) * BLOCK + channel % BLOCK;
}

static int perf_detail(rknn_perf_detail *answer, uint32_t size) {
    static char table[1 << 16];
    FILE *file = opened("perf.txt", "r");
    if (!file || size != sizeof *answer || !(init_flags & RKNN_FLAG_COLLECT_PERF_MASK) || !has_outputs) return -5;
    answer->perf_data = table;
    answer->data_len = fread(table, 1, sizeof table - 1, file);
    return fclose(file);
}

int rknn_query(rknn_context context, rknn_query_cmd command, void *answer, uint32_t size) {
    rknn_tensor_attr *asked = answer;
    switch (command) {
    case RKNN_QUERY_IN_OUT_NUM: ((uint32_t *)answer)[0] = 1, ((uint32_t *)answer)[1] = count - 1; return 0;
    case RKNN_QUERY_SDK_VERSION: strcpy(answer, getenv("REPLAY_VERSION")), strcpy((char *)answer + 256, "0.9.8"); return 0;
    case RKNN_QUERY_PERF_DETAIL: return perf_detail(answer, size);
    case RKNN_QUERY_INPUT_ATTR: *asked = tensors[0]; return 0;
    case RKNN_QUERY_OUTPUT_ATTR: *asked = tensors[1 + asked->index]; return 0;
    case RKNN_QUERY_NATIVE_INPUT_ATTR: *asked = native(0); return 0;
    case RKNN_QUERY_NATIVE_OUTPUT_ATTR: *asked = native(1 + asked->index); return 0;
    }
    return -5;
}

int rknn_run(rknn_context context, void *more) {
    const uint32_t *dims = tensors[0].dims, row = dims[2] * dims[3];
    uint32_t sum = 0;
    char name[32];
    for (uint32_t y = 0; bound[0] && y < dims[1]; y++)
        memcpy(pixels + y * row, (uint8_t *)bound[0]->virt_addr + y * (row + PADDING * dims[3]), row);
    for (uint32_t at = 0; at < tensors[0].n_elems; at++) sum += pixels[at] * (at % 251 + 1);
    FILE *file = opened("input.bin", "wb");
    fwrite(pixels, 1, tensors[0].n_elems, file), fclose(file);

    sprintf(name, "%u.bin", sum);
    if (!(file = opened(name, "rb")) && !(file = opened("any.bin", "rb"))) return -1;
    for (uint32_t at = 1; at < count; at++) {
        rknn_tensor_attr *each = &tensors[at];
        if (fread(answers[at], sizeof(float), each->n_elems, file) != each->n_elems) return -1;
        for (uint32_t i = 0; i < each->n_elems; i++) {
            integers[at][i] = fmaxf(-128, fminf(127, rintf(answers[at][i] / each->scale) + each->zp));
            if (bound[at]) ((int8_t *)bound[at]->virt_addr)[native_place(at, i)] = integers[at][i];
        }
    }
    return fclose(file);
}

int rknn_destroy(rknn_context context) { return 0; }

#ifdef SMALL
rknn_tensor_mem *rknn_create_mem(rknn_context context, uint32_t size) {
    rknn_tensor_mem *memory = malloc(sizeof *memory);
    memory->virt_addr = calloc(size, 1);
    return memory;
}

int rknn_set_io_mem(rknn_context context, rknn_tensor_mem *memory, rknn_tensor_attr *layout) {
    bound[layout->type == RKNN_TENSOR_UINT8 ? 0 : 1 + layout->index] = memory;
    return 0;
}

int rknn_destroy_mem(rknn_context context, rknn_tensor_mem *memory) { return 0; }
#else
int rknn_inputs_set(rknn_context context, uint32_t given, rknn_input inputs[]) {
    if (inputs->type != RKNN_TENSOR_UINT8 || inputs->fmt != RKNN_TENSOR_NHWC || inputs->size != tensors[0].n_elems) return -8;
    memcpy(pixels, inputs->buf, inputs->size);
    return 0;
}

int rknn_outputs_get(rknn_context context, uint32_t wanted, rknn_output outputs[], void *more) {
    for (uint32_t at = 0; at < wanted; at++) {
        const rknn_tensor_attr *each = &tensors[1 + at];
        uint32_t size = each->n_elems * (outputs[at].want_float ? sizeof(float) : 1);
        void *values = outputs[at].want_float ? (void *)answers[1 + at] : integers[1 + at];
        if (outputs[at].is_prealloc && outputs[at].size < size) return -9;
        if (outputs[at].is_prealloc) memcpy(outputs[at].buf, values, size);
        else outputs[at].buf = values, outputs[at].size = size;
    }
    has_outputs = 1;
    return 0;
}

int rknn_outputs_release(rknn_context context, uint32_t wanted, rknn_output outputs[]) { return 0; }
int rknn_set_core_mask(rknn_context context, int mask) { return 0; }
int rknn_set_input_shapes(rknn_context context, uint32_t given, rknn_tensor_attr layouts[]) { return 0; }
#endif
