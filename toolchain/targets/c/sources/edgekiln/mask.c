/* Makes an object's mask inside its box. It is where the prototypes' weighted sum, enlarged bilinearly, is above 0. */
#include "internal.h"

/* How the image's pixels lie on the prototypes' grid, along one axis. */
typedef struct {
    float origin;
    float step;
    int cells;
} grid_axis;

/* Where a pixel's middle lies between those of two cells. */
typedef struct {
    int before;
    int after;
    float share; /* of the way */
} position;

static grid_axis axis_of(int start, int resized, int image_side, int input_side, int cells) {
    float cells_in_a_pixel = (float)cells / (float)input_side;
    return (grid_axis){
        .origin = (float)start * cells_in_a_pixel,
        .step = (float)resized / (float)image_side * cells_in_a_pixel,
        .cells = cells,
    };
}

static position position_of(const grid_axis *axis, int pixel) {
    float from_first = ek_clamp(axis->origin + ((float)pixel + 0.5f) * axis->step - 0.5f, 0, (float)(axis->cells - 1));
    int before = (int)from_first;
    return (position){before, ek_fewer(before + 1, axis->cells - 1), from_first - (float)before};
}

/* Computes the logits of one row of the grid, from column `first` to column `last`. */
static void read_row(const ek_decoder *decoder, const ek_answer *answer, int row, int first, int last, float logits[]) {
    const ek_prototypes *prototypes = &decoder->model->decoding->head->prototypes;
    const ek_tensor *tensor = &decoder->results[prototypes->output];
    int cell_step = prototypes->channels_last ? prototypes->channels : 1;
    int channel_step = prototypes->channels_last ? 1 : prototypes->rows * prototypes->columns;
    for (int column = first; column <= last; column++) {
        int start = (row * prototypes->columns + column) * cell_step;
        float sum = 0;
        for (int channel = 0; channel < prototypes->channels; channel++) {
            sum += answer->mask_weights[channel] * ek_value(tensor, (size_t)(start + channel * channel_step));
        }
        logits[column] = sum;
    }
}

static float between(float from, float to, float share) { return from + (to - from) * share; }

size_t ek_draw_mask(ek_decoder *decoder, const ek_answer *answer, uint8_t value, uint8_t *plane, size_t pitch) {
    if (!answer->mask_weight_count) return 0;
    if (!pitch) pitch = (size_t)decoder->width;
    const ek_prototypes *prototypes = &decoder->model->decoding->head->prototypes;
    const ek_framing *input = decoder->model->framing;
    ek_rect placed = decoder->placement;
    grid_axis across = axis_of(placed.left, placed.width, decoder->width, input->width, prototypes->columns);
    grid_axis down = axis_of(placed.top, placed.height, decoder->height, input->height, prototypes->rows);

    int left = (int)rintf(answer->box.left);
    int right = (int)rintf(answer->box.right);
    int bottom = (int)rintf(answer->box.bottom);
    int first = position_of(&across, left).before;
    int last = position_of(&across, right - 1).after;

    /* Even rows of the grid are kept in one half of the scratch, and odd rows in the other. */
    float *rows[2] = {decoder->scratch, decoder->scratch + prototypes->columns};
    int last_read = -1;
    size_t count = 0;
    for (int y = (int)rintf(answer->box.top); y < bottom; y++) {
        position row = position_of(&down, y);
        for (int next = last_read < row.before ? row.before : last_read + 1; next <= row.after; next++) {
            read_row(decoder, answer, next, first, last, rows[next % 2]);
            last_read = next;
        }
        const float *upper = rows[row.before % 2];
        const float *lower = rows[row.after % 2];
        for (int x = left; x < right; x++) {
            position column = position_of(&across, x);
            float above = between(upper[column.before], upper[column.after], column.share);
            float below = between(lower[column.before], lower[column.after], column.share);
            if (between(above, below, row.share) > 0) {
                plane[(size_t)y * pitch + (size_t)x] = value;
                count++;
            }
        }
    }
    return count;
}
