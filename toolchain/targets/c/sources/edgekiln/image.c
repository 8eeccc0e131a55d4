/* Makes a model's input of an image, as Pillow or OpenCV does but for rounding. */
#include "internal.h"

#define PI 3.14159265f
#define STRIP 32        /* rows or columns that are worked on together, which bounds the stack */
#define WEIGHT_ONE 2048 /* in bilinear resizing, which needs no floats */

/* ---- Where the image goes */

static int at_least_one(double side) { return side < 1 ? 1 : (int)side; }

static double length_of_line(const ek_framing *input, int width, int height) {
    return (double)input->height * width / height;
}

static bool is_one_piece(const ek_framing *input, const ek_image *image) {
    if (input->resize == EK_TILE) return image->width == input->width && image->height == input->height;
    return !input->longest_line || length_of_line(input, image->width, image->height) <= input->longest_line;
}

ek_rect ek_place(const ek_model *model, int width, int height) {
    const ek_framing *input = model->framing;
    if (!input || !ek_is_image_size(width, height)) return (ek_rect){0, 0, width, height};
    ek_rect placed = {0, 0, input->width, input->height};
    if (input->resize == EK_LINE) placed.width = (int)fmin(input->width, ceil(length_of_line(input, width, height)));
    if (input->resize == EK_LINE || input->resize == EK_STRETCH || input->resize == EK_TILE) return placed;

    double across = floor(input->width / input->crop_fraction + 1e-6) / width;
    double down = floor(input->height / input->crop_fraction + 1e-6) / height;
    double ratio = input->resize == EK_CROP ? fmax(across, down) : fmin(across, down);
    if (input->resize == EK_LETTERBOX_CENTRE) { /* Ultralytics rounds, and YOLOX and torchvision do not */
        placed.width = at_least_one(rint(width * ratio));
        placed.height = at_least_one(rint(height * ratio));
        placed.left = (input->width - placed.width) / 2;
        placed.top = (input->height - placed.height) / 2;
        return placed;
    }
    placed.width = at_least_one(width * ratio + 1e-6);
    placed.height = at_least_one(height * ratio + 1e-6);
    if (input->resize == EK_CROP) {
        placed.left = (int)rint((input->width - placed.width) / 2.0);
        placed.top = (int)rint((input->height - placed.height) / 2.0);
    }
    return placed;
}

/* ---- Reading and writing pixels */

typedef struct {
    const uint8_t *pixels;
    size_t pitch;
    int pixel_bytes;
    int channels[3]; /* where red, green and blue are in a pixel */
} source;

typedef struct {
    const ek_framing *framing;
    uint8_t *bytes;
    size_t pitch;
    size_t pixel_step;
    size_t channel_step;
} destination;

static source source_of(const ek_image *image) {
    source from = {.pixels = image->pixels, .pitch = ek_pitch_of(image), .pixel_bytes = ek_pixel_bytes(image->color)};
    if (image->color != EK_GRAY) {
        bool is_reversed = image->color == EK_BGR || image->color == EK_BGRA;
        from.channels[is_reversed ? 0 : 2] = 2;
        from.channels[1] = 1;
    }
    return from;
}

static destination destination_of(const ek_framing *framing, void *input, size_t pitch) {
    destination to = {.framing = framing, .bytes = input};
    to.pixel_step = framing->is_planar || framing->color == EK_GRAY ? 1 : 3;
    to.pitch = pitch ? pitch : (size_t)framing->width * to.pixel_step;
    to.channel_step = framing->is_planar ? to.pitch * (size_t)framing->height : 1;
    return to;
}

static inline void put_level(const destination *to, uint8_t *pixel, size_t channel, uint8_t level) {
    const uint8_t *levels = to->framing->levels;
    pixel[channel * to->channel_step] = levels ? levels[256 * channel + level] : level;
}

static inline void put(const destination *to, int x, int y, const uint8_t rgb[3]) {
    uint8_t *pixel = to->bytes + (size_t)y * to->pitch + (size_t)x * to->pixel_step;
    if (to->framing->color == EK_GRAY) { /* ITU-R 601 */
        put_level(to, pixel, 0, (uint8_t)((19595L * rgb[0] + 38470L * rgb[1] + 7471L * rgb[2] + 32768) >> 16));
        return;
    }
    bool is_reversed = to->framing->color == EK_BGR;
    put_level(to, pixel, 0, rgb[is_reversed ? 2 : 0]);
    put_level(to, pixel, 1, rgb[1]);
    put_level(to, pixel, 2, rgb[is_reversed ? 0 : 2]);
}

/* ---- Resizing */

/* One axis of the image, on its way into the input. */
typedef struct {
    int side;     /* of the image */
    int start;    /* of the resized image, in the input */
    int first;    /* the image shows from this pixel of the input */
    int end;      /* up to that one */
    double ratio; /* of the image's side to the resized one */
} resizing;

static resizing resizing_of(int side, int start, int resized, int input_side) {
    return (resizing){
        .side = side,
        .start = start,
        .first = start > 0 ? start : 0,
        .end = ek_fewer(start + resized, input_side),
        .ratio = (double)side / resized,
    };
}

static int inside(const resizing *axis, int pixel) { return pixel < 0 ? 0 : ek_fewer(pixel, axis->side - 1); }

/* Says where in the image a pixel of the input has its middle, counted from the middle of the first. */
static double centre_of(const resizing *axis, int pixel) { return (pixel - axis->start + 0.5) * axis->ratio - 0.5; }

/* The two pixels of the image between which one of the input lies. */
typedef struct {
    int before;
    int after;
    int32_t weight; /* of the second */
} neighbours;

static neighbours neighbours_of(const resizing *axis, int pixel, const ek_framing *framing) {
    double centre = centre_of(axis, pixel);
    if (framing->interpolation == EK_NEAREST) {
        double place = (pixel - axis->start + (framing->antialias ? 0.5 : 0)) * axis->ratio;
        int nearest = inside(axis, (int)(place + 1e-9));
        return (neighbours){nearest, nearest, 0};
    }
    int before = (int)floor(centre);
    int32_t weight = (int32_t)((centre - before) * WEIGHT_ONE + 0.5);
    return (neighbours){inside(axis, before), inside(axis, before + 1), weight};
}

/* The usual case for detectors, and the quick one: four pixels of the image make one of the input. */
static void resize_between_neighbours(source from, destination to, const resizing *across, const resizing *down) {
    for (int first = across->first; first < across->end; first += STRIP) {
        int count = ek_fewer(STRIP, across->end - first);
        neighbours columns[STRIP];
        for (int at = 0; at < count; at++) columns[at] = neighbours_of(across, first + at, to.framing);

        for (int y = down->first; y < down->end; y++) {
            neighbours rows = neighbours_of(down, y, to.framing);
            const uint8_t *upper = from.pixels + (size_t)rows.before * from.pitch;
            const uint8_t *lower = from.pixels + (size_t)rows.after * from.pitch;
            for (int at = 0; at < count; at++) {
                int32_t weight = columns[at].weight;
                uint8_t rgb[3];
                for (int channel = 0; channel < 3; channel++) {
                    int left = columns[at].before * from.pixel_bytes + from.channels[channel];
                    int right = columns[at].after * from.pixel_bytes + from.channels[channel];
                    int32_t above = upper[left] * (WEIGHT_ONE - weight) + upper[right] * weight;
                    int32_t below = lower[left] * (WEIGHT_ONE - weight) + lower[right] * weight;
                    int32_t sum = above * (WEIGHT_ONE - rows.weight) + below * rows.weight;
                    rgb[channel] = (uint8_t)((uint32_t)(sum + WEIGHT_ONE * WEIGHT_ONE / 2) / (WEIGHT_ONE * WEIGHT_ONE));
                }
                put(&to, first + at, y, rgb);
            }
        }
    }
}

static int reach_of(const ek_framing *framing) {
    if (framing->interpolation == EK_LANCZOS) return framing->antialias ? 3 : 4;
    return framing->interpolation == EK_BICUBIC ? 2 : 1;
}

static float kernel(const ek_framing *framing, float distance) {
    float reach = (float)reach_of(framing);
    float x = fabsf(distance);
    if (x >= reach) return 0;
    if (framing->interpolation == EK_BILINEAR) return 1 - x;
    if (framing->interpolation == EK_LANCZOS) {
        return x < 1e-5f ? 1 : reach * sinf(PI * x) * sinf(PI * x / reach) / (PI * PI * x * x);
    }
    return ek_cubic(x, framing->antialias ? EK_PILLOW_CUBIC : EK_OPENCV_CUBIC);
}

/* The pixels of the image that count for one of the input, along one axis. */
typedef struct {
    int first;
    int last;
    float centre; /* from the first */
    float spread; /* by which the kernel is widened */
} taps;

/* Pillow widens its kernel when it shrinks, and leaves out what lies beyond the edge. OpenCV repeats the edge. */
static taps taps_of(const resizing *axis, int pixel, const ek_framing *framing) {
    double centre = centre_of(axis, pixel);
    double spread = framing->antialias && axis->ratio > 1 ? axis->ratio : 1;
    int first = (int)ceil(centre - reach_of(framing) * spread);
    int last = (int)floor(centre + reach_of(framing) * spread);
    if (framing->antialias) {
        first = inside(axis, first);
        last = inside(axis, last);
    }
    return (taps){.first = first, .last = last, .centre = (float)(centre - first), .spread = (float)spread};
}

static float weight_of(const taps *line, int tap, const ek_framing *framing) {
    return kernel(framing, ((float)(tap - line->first) - line->centre) / line->spread);
}

/* Resizes `count` rows across, at one place. Pillow rounds these to bytes before it goes down them. */
static void resize_rows(const source *from, const resizing *across, const taps *columns, const ek_framing *framing,
                        const uint8_t *const rows[], int count, float sums[][3]) {
    float total = 0;
    for (int row = 0; row < count; row++) sums[row][0] = sums[row][1] = sums[row][2] = 0;
    for (int tap = columns->first; tap <= columns->last; tap++) {
        float weight = weight_of(columns, tap, framing);
        int offset = inside(across, tap) * from->pixel_bytes;
        total += weight;
        for (int row = 0; row < count; row++) {
            const uint8_t *pixel = rows[row] + offset;
            for (int channel = 0; channel < 3; channel++) sums[row][channel] += weight * pixel[from->channels[channel]];
        }
    }
    for (int row = 0; row < count; row++) {
        for (int channel = 0; channel < 3; channel++) {
            float value = sums[row][channel] / total;
            sums[row][channel] = framing->antialias ? ek_rounded_level(value) : value;
        }
    }
}

static void resize_by_kernel(source from, destination to, const resizing *across, const resizing *down) {
    for (int y = down->first; y < down->end; y++) {
        taps rows = taps_of(down, y, to.framing);
        for (int x = across->first; x < across->end; x++) {
            taps columns = taps_of(across, x, to.framing);
            float sum[3] = {0, 0, 0};
            float total = 0;
            for (int first = rows.first; first <= rows.last; first += STRIP) {
                int count = ek_fewer(STRIP, rows.last + 1 - first);
                const uint8_t *lines[STRIP];
                float resized[STRIP][3];
                for (int at = 0; at < count; at++) {
                    lines[at] = from.pixels + (size_t)inside(down, first + at) * from.pitch;
                }
                resize_rows(&from, across, &columns, to.framing, lines, count, resized);
                for (int at = 0; at < count; at++) {
                    float weight = weight_of(&rows, first + at, to.framing);
                    total += weight;
                    for (int channel = 0; channel < 3; channel++) sum[channel] += weight * resized[at][channel];
                }
            }
            uint8_t rgb[3];
            for (int channel = 0; channel < 3; channel++) rgb[channel] = ek_rounded_level(sum[channel] / total);
            put(&to, x, y, rgb);
        }
    }
}

static void pad_around(destination to, const resizing *across, const resizing *down) {
    const uint8_t pad[3] = {to.framing->pad, to.framing->pad, to.framing->pad};
    for (int y = 0; y < to.framing->height; y++) {
        bool shows_image = y >= down->first && y < down->end;
        for (int x = 0; x < (shows_image ? across->first : across->end); x++) put(&to, x, y, pad);
        for (int x = across->end; x < to.framing->width; x++) put(&to, x, y, pad);
    }
}

bool ek_fill_input(const ek_model *model, const ek_image *image, void *input, size_t pitch) {
    const ek_framing *framing = model->framing;
    if (!framing || !framing->can_fill) return false;
    if (!image->pixels || !ek_is_image_size(image->width, image->height)) return false;
    if (!is_one_piece(framing, image)) return false;
    ek_rect placed = ek_place(model, image->width, image->height);
    resizing across = resizing_of(image->width, placed.left, placed.width, framing->width);
    resizing down = resizing_of(image->height, placed.top, placed.height, framing->height);
    source from = source_of(image);
    destination to = destination_of(framing, input, pitch);

    pad_around(to, &across, &down);
    if (framing->interpolation == EK_NEAREST || (framing->interpolation == EK_BILINEAR && !framing->antialias)) {
        resize_between_neighbours(from, to, &across, &down);
    } else {
        resize_by_kernel(from, to, &across, &down);
    }
    return true;
}
