/* Reads tensors in whatever type and order a runtime leaves them. */
#include <string.h>

#include "internal.h"

#define LANES 16 /* a loop of a fixed length is one that compilers vectorise */

static float from_half(uint16_t half) {
    int exponent = half >> 10 & 31;
    int fraction = half & 1023;
    float size;
    if (exponent == 31) {
        size = fraction ? NAN : INFINITY;
    } else if (exponent == 0) {
        size = (float)fraction * 0x1p-24f;
    } else {
        size = (float)(1024 + fraction) * 0x1p-25f * (float)(1L << exponent);
    }
    return half >> 15 ? -size : size;
}

static float value_in_memory(const ek_tensor *tensor, size_t offset) {
    float integer;
    switch (tensor->type) {
    case EK_INT8: integer = ((const int8_t *)tensor->data)[offset]; break;
    case EK_UINT8: integer = ((const uint8_t *)tensor->data)[offset]; break;
    case EK_INT16: integer = ((const int16_t *)tensor->data)[offset]; break;
    case EK_INT32: integer = (float)((const int32_t *)tensor->data)[offset]; break;
    case EK_INT64: integer = (float)((const int64_t *)tensor->data)[offset]; break;
    case EK_FLOAT16: return from_half(((const uint16_t *)tensor->data)[offset]);
    default: return ((const float *)tensor->data)[offset];
    }
    return (integer - (float)tensor->zero_point) * tensor->scale;
}

static uint32_t offset_of(const ek_tensor *tensor, uint32_t index) {
    if (!tensor->axis_count) return index;
    uint32_t offset = 0;
    for (const ek_axis *axis = tensor->axes; axis < tensor->axes + tensor->axis_count; axis++) {
        offset += index / axis->span * axis->step;
        index %= axis->span;
    }
    return offset;
}

/* Values that lie at even steps in memory. */
typedef struct {
    uint32_t offset;
    uint32_t step;
    int count;
} run;

/* Follows up to `most` values at even steps in the float model's order, as long as the steps in memory are even too. */
static run run_from(const ek_tensor *tensor, uint32_t index, uint32_t step, int most) {
    run found = {.offset = offset_of(tensor, index), .step = step, .count = most};
    if (!tensor->axis_count || !step) return found;

    uint32_t room = UINT32_MAX; /* until the next step along a wider axis */
    const ek_axis *axis = tensor->axes;
    for (; axis->span > step; axis++) {
        index %= axis->span;
        if (axis->span - index < room) room = axis->span - index;
    }
    found.step = step / axis->span * axis->step;
    uint32_t fitting = step % axis->span ? 1 : (room - 1) / step + 1;
    if (fitting < (uint32_t)most) found.count = (int)fitting;
    return found;
}

float ek_value(const ek_tensor *tensor, size_t index) {
    return value_in_memory(tensor, offset_of(tensor, (uint32_t)index));
}

static bool has_bytes(const ek_tensor *tensor) { return tensor->type == EK_INT8 || tensor->type == EK_UINT8; }

/* Bytes are handled without a sign. This turns over the top bit of signed ones, which keeps their order. */
static uint8_t flip_of(const ek_tensor *tensor) { return tensor->type == EK_INT8 ? 0x80 : 0; }

static void read_run(const ek_tensor *tensor, run from, float *restrict values) {
    if (!has_bytes(tensor)) {
        for (int at = 0; at < from.count; at++) {
            values[at] = value_in_memory(tensor, from.offset + (uint32_t)at * from.step);
        }
        return;
    }
    const uint8_t *bytes = (const uint8_t *)tensor->data + from.offset;
    uint8_t flip = flip_of(tensor);
    int zero = (int)tensor->zero_point + flip;
    float scale = tensor->scale;
    for (int at = 0; at < from.count; at++) {
        values[at] = (float)((bytes[(uint32_t)at * from.step] ^ flip) - zero) * scale;
    }
}

void ek_read_steps(const ek_tensor *tensor, uint32_t start, uint32_t step, int count, float values[]) {
    for (int done = 0; done < count;) {
        run next = run_from(tensor, start + (uint32_t)done * step, step, count - done);
        read_run(tensor, next, values + done);
        done += next.count;
    }
}

void ek_read(const ek_tensor *tensor, size_t count, float *values) { ek_read_steps(tensor, 0, 1, (int)count, values); }

ek_tensor ek_output_at(const ek_model *model, int output, const void *data) {
    ek_tensor tensor = model->outputs[output].stored;
    tensor.data = data;
    return tensor;
}

bool ek_set_blocks(ek_tensor *tensor, const ek_output *output, uint32_t blocks, uint32_t cells, uint32_t block_size) {
    uint32_t items = output->rank > 0 ? (uint32_t)output->shape[0] : 1;
    uint32_t channels = output->rank > 1 ? (uint32_t)output->shape[1] : 1;
    uint32_t true_cells = (uint32_t)output->count / items / channels;
    if (channels > blocks * block_size || true_cells > cells) return false;

    int count = 0;
    if (items > 1) tensor->axes[count++] = (ek_axis){channels * true_cells, blocks * cells * block_size};
    if (channels > block_size) tensor->axes[count++] = (ek_axis){block_size * true_cells, cells * block_size};
    tensor->axes[count++] = (ek_axis){true_cells, 1};
    if (true_cells > 1) tensor->axes[count++] = (ek_axis){1, block_size};
    tensor->axis_count = count;
    return true;
}

/* ---- Screening */

static uint8_t larger(uint8_t a, uint8_t b) { return a > b ? a : b; }

static uint8_t peak_of_row(const uint8_t *bytes, run columns, uint8_t flip) {
    uint8_t peak = 0;
    int at = 0;
    for (; columns.step == 1 && at + LANES <= columns.count; at += LANES) {
        for (int lane = 0; lane < LANES; lane++) peak = larger(peak, bytes[at + lane] ^ flip);
    }
    for (; at < columns.count; at++) peak = larger(peak, bytes[(uint32_t)at * columns.step] ^ flip);
    return peak;
}

/* Raises each row's peak to the largest of its bytes. It reads them in the order in which they lie. */
static void raise_peaks(const uint8_t *restrict bytes, run rows, run columns, uint8_t flip, uint8_t *restrict peaks) {
    int row = 0;
    for (; rows.step == 1 && row + LANES <= rows.count; row += LANES) {
        uint8_t lanes[LANES]; /* which stay in a register */
        memcpy(lanes, peaks + row, LANES);
        for (int column = 0; column < columns.count; column++) {
            const uint8_t *next = bytes + row + (uint32_t)column * columns.step;
            for (int lane = 0; lane < LANES; lane++) lanes[lane] = larger(lanes[lane], next[lane] ^ flip);
        }
        memcpy(peaks + row, lanes, LANES);
    }
    for (; row < rows.count; row++) {
        peaks[row] = larger(peaks[row], peak_of_row(bytes + (uint32_t)row * rows.step, columns, flip));
    }
}

/* Covers the table with rectangles that lie evenly in memory. Returns false where it finds none. */
static bool find_peaks(const ek_table *table, uint8_t flip, uint8_t peaks[]) {
    const ek_tensor *tensor = table->tensor;
    run rows;
    run columns;
    for (int column = 0; column < table->columns; column += columns.count) {
        uint32_t top = table->start + (uint32_t)column * table->column_step;
        columns = run_from(tensor, top, table->column_step, table->columns - column);
        for (int row = 0; row < table->rows; row += rows.count) {
            rows = run_from(tensor, top + (uint32_t)row * table->row_step, table->row_step, table->rows - row);
            uint32_t bottom = top + (uint32_t)(row + rows.count - 1) * table->row_step;
            if (run_from(tensor, bottom, table->column_step, columns.count).count < columns.count) return false;
            raise_peaks((const uint8_t *)tensor->data + rows.offset, rows, columns, flip, peaks + row);
        }
    }
    return true;
}

static bool screen_bytes(const ek_table *table, float least, bool passes[]) {
    const ek_tensor *tensor = table->tensor;
    uint8_t flip = flip_of(tensor);
    uint8_t peaks[EK_SCREENED_ROWS] = {0};
    if (!find_peaks(table, flip, peaks)) return false;

    int least_byte = (int)ek_clamp(ceilf(least / tensor->scale - 0.01f) + (float)(tensor->zero_point + flip), 0, 256);
    for (int row = 0; row < table->rows; row++) passes[row] = peaks[row] >= least_byte;
    return true;
}

void ek_screen(const ek_table *table, float least, bool passes[]) {
    if (has_bytes(table->tensor) && screen_bytes(table, least, passes)) return;

    memset(passes, 0, (size_t)table->rows * sizeof *passes);
    for (int column = 0; column < table->columns; column++) {
        float values[EK_SCREENED_ROWS];
        uint32_t top = table->start + (uint32_t)column * table->column_step;
        ek_read_steps(table->tensor, top, table->row_step, table->rows, values);
        for (int row = 0; row < table->rows; row++) passes[row] |= values[row] >= least;
    }
}
