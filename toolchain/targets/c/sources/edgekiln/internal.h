/* What the library's files need of each other. */
#ifndef EK_INTERNAL_H
#define EK_INTERNAL_H

#include "arithmetic.h"
#include "description.h"

static inline int ek_fewer(int a, int b) { return a < b ? a : b; }

static inline float ek_activated(ek_activation activation, float value) {
    return activation == EK_SIGMOID ? ek_sigmoid(value) : value;
}

static inline bool ek_is_image_size(int width, int height) {
    return width > 0 && height > 0 && width <= EK_LONGEST_SIDE && height <= EK_LONGEST_SIDE;
}

#define EK_EMPTY_BOX ((ek_box){INFINITY, INFINITY, -INFINITY, -INFINITY})

static inline void ek_widen(ek_box *box, float x, float y) {
    *box = (ek_box){ek_min(box->left, x), ek_min(box->top, y), ek_max(box->right, x), ek_max(box->bottom, y)};
}

/* ---- Pixels */

#define EK_PILLOW_CUBIC (-0.5f)
#define EK_OPENCV_CUBIC (-0.75f)

/* Gives Keys' cubic kernel, for a distance from 0 to 2. */
static inline float ek_cubic(float x, float a) {
    return x < 1 ? ((a + 2) * x - a - 3) * x * x + 1 : a * (((x - 5) * x + 8) * x - 4);
}

static inline uint8_t ek_rounded_level(float value) { return (uint8_t)ek_clamp(value + 0.5f, 0, 255); }

static inline int ek_pixel_bytes(ek_color color) {
    if (color == EK_GRAY) return 1;
    return color == EK_RGBA || color == EK_BGRA ? 4 : 3;
}

static inline size_t ek_pitch_of(const ek_image *image) {
    return image->pitch ? image->pitch : (size_t)(image->width * ek_pixel_bytes(image->color));
}

/* ---- tensor.c */

/* Gives `count` real numbers that lie at even steps in the float model's order. */
void ek_read_steps(const ek_tensor *tensor, uint32_t start, uint32_t step, int count, float values[]);

/* Rows and columns of a tensor's values. Its start and steps count in the float model's order. */
typedef struct {
    const ek_tensor *tensor;
    uint32_t start;
    int rows;
    uint32_t row_step;
    int columns;
    uint32_t column_step;
} ek_table;

#define EK_SCREENED_ROWS 128

/* Says of up to EK_SCREENED_ROWS rows whether they may have a value of `least` or more. Bytes are compared as bytes.
 * It misses no such row, and may pass one that falls short by a rounding. */
void ek_screen(const ek_table *table, float least, bool passes[]);

/* ---- ranking.c */

/* Notes a candidate. Once there is no more room, the weakest one goes. */
void ek_offer(ek_decoder *decoder, float score, int32_t index, int32_t class_id);

/* Sorts the candidates: by score, and then the earlier first. */
void ek_sort_candidates(ek_decoder *decoder);

/* ---- decoder.c */

/* Starts the next answer, with all its places at 0. There must be room. */
ek_answer *ek_new_answer(ek_decoder *decoder, int class_id, float score);

static inline bool ek_is_full(const ek_decoder *decoder) { return decoder->count == decoder->answer_room; }

/* Moves the answers from the input's pixels to the image's, and drops any whose box is not finite. */
void ek_move_to_image(ek_decoder *decoder);

/* ---- scores.c */

/* Offers each candidate of the head that scores enough. They are numbered by level, cell and anchor. */
void ek_offer_objects(ek_decoder *decoder, float min_score);

/* ---- geometry.c */

/* Where one of a head's candidates is. */
typedef struct {
    const ek_head *head;
    const ek_tensor *results;
    const ek_level *level;
    int cell;
    int anchor;
} ek_site;

static inline uint32_t ek_part_start(const ek_site *site, const ek_part *part) {
    return part->start + (uint32_t)site->cell * part->cell_step + (uint32_t)site->anchor * part->anchor_step;
}

static inline float ek_part_value(const ek_site *site, const ek_part *part, int column) {
    return ek_value(&site->results[part->output], ek_part_start(site, part) + (uint32_t)column * part->column_step);
}

#define EK_CHUNK 32 /* columns that are read together, which bounds the stack */

/* Reads the next chunk of the columns from `first` to `end`, and returns its length. */
static inline int ek_read_chunk(const ek_site *site, const ek_part *part, int first, int end, float values[EK_CHUNK]) {
    int count = ek_fewer(EK_CHUNK, end - first);
    uint32_t start = ek_part_start(site, part) + (uint32_t)first * part->column_step;
    ek_read_steps(&site->results[part->output], start, part->column_step, count, values);
    return count;
}

/* A box in the input's pixels, turned clockwise about its centre. */
typedef struct {
    ek_point centre;
    ek_point size;
    float angle;
} ek_region;

ek_site ek_site_of(const ek_decoder *decoder, const ek_candidate *candidate);
ek_region ek_region_at(const ek_site *site);

/* Gives an answer a candidate's corners, and the upright box around them. */
void ek_set_corners(ek_answer *answer, const ek_site *site);

/* Adds a share of a candidate's keypoints and mask weights to an answer. */
void ek_add_details(ek_answer *answer, const ek_site *site, float share);

#endif
