/* Cuts a crop out of a frame, as OpenCV's warpAffine does but for rounding. */
#include "internal.h"

#define MOST_TAPS 4
#define MOST_PIXEL_BYTES 4

/* The pixels of the frame that count for one of the crop, along one axis. */
typedef struct {
    int pixels[MOST_TAPS];
    float weights[MOST_TAPS];
} taps;

static taps taps_at(const ek_join *join, float position, int side, int count) {
    float near = ek_clamp(position, -MOST_TAPS, (float)(side + MOST_TAPS));
    int first = (int)floorf(near) + 1 - count / 2;
    taps found;
    for (int at = 0; at < count; at++) {
        int pixel = first + at;
        float distance = fabsf((float)pixel - near);
        bool is_black = (pixel < 0 || pixel >= side) && !join->repeats_edge;
        found.pixels[at] = pixel < 0 ? 0 : ek_fewer(pixel, side - 1);
        found.weights[at] = is_black ? 0 : count == MOST_TAPS ? ek_cubic(distance, EK_OPENCV_CUBIC) : 1 - distance;
    }
    return found;
}

size_t ek_crop_bytes(const ek_crop *crop, ek_color color) {
    return (size_t)crop->width * (size_t)crop->height * (size_t)ek_pixel_bytes(color);
}

ek_image ek_cut_out(const ek_join *join, const ek_crop *crop, const ek_image *frame, uint8_t *memory) {
    int pixel_bytes = ek_pixel_bytes(frame->color);
    size_t pitch = ek_pitch_of(frame);
    int count = join->is_text && join->shape != EK_SHAPE_BOX ? MOST_TAPS : 2;
    uint8_t *next = memory;
    for (int y = 0; y < crop->height; y++) {
        for (int x = 0; x < crop->width; x++) {
            ek_point from = ek_in_frame(crop, (float)x, (float)y);
            taps columns = taps_at(join, from.x, frame->width, count);
            taps rows = taps_at(join, from.y, frame->height, count);
            float sums[MOST_PIXEL_BYTES] = {0};
            for (int row = 0; row < count; row++) {
                const uint8_t *line = frame->pixels + (size_t)rows.pixels[row] * pitch;
                for (int column = 0; column < count; column++) {
                    float weight = rows.weights[row] * columns.weights[column];
                    const uint8_t *pixel = line + columns.pixels[column] * pixel_bytes;
                    for (int at = 0; at < pixel_bytes; at++) sums[at] += weight * pixel[at];
                }
            }
            for (int at = 0; at < pixel_bytes; at++) *next++ = ek_rounded_level(sums[at]);
        }
    }
    return (ek_image){.pixels = memory, .width = crop->width, .height = crop->height, .color = frame->color};
}
