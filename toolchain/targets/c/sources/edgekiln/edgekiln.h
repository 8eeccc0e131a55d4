/* From an image to a model's input, and from the model's outputs to its answers, as edgekiln's gate judged them.
 *
 * The library is C99 and needs only libm. It has no state of its own and allocates nothing, so one copy serves any
 * number of models and threads. Each model's model.h declares the ek_model that describes it.
 */
#ifndef EDGEKILN_H
#define EDGEKILN_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Models and a library from different releases go together only if this is the same. */
#define EK_INTERFACE 1

/* ---- Tensors, as a runtime leaves them in memory */

typedef enum { EK_FLOAT32, EK_FLOAT16, EK_INT8, EK_UINT8, EK_INT16, EK_INT32, EK_INT64 } ek_type;

#define EK_MAX_AXES 6

/* One step along an axis passes `span` values in the float model's order, and `step` values in memory. */
typedef struct {
    uint32_t span;
    uint32_t step;
} ek_axis;

typedef struct {
    const void *data;
    ek_type type;
    float scale; /* an integer stands for (integer - zero_point) * scale */
    int32_t zero_point;
    int axis_count;            /* 0 if the values lie in the float model's order */
    ek_axis axes[EK_MAX_AXES]; /* the widest span first */
} ek_tensor;

/* Gives the real number at an index, which counts in the float model's order. */
float ek_value(const ek_tensor *tensor, size_t index);

/* Gives the first `count` real numbers, in the float model's order. */
void ek_read(const ek_tensor *tensor, size_t count, float *values);

/* ---- Models */

typedef struct {
    const char *name;
    int rank;
    const int *shape; /* as the float model has it */
    size_t count;     /* of its values */
    ek_tensor stored; /* how the compiled file gives it, without `data` */
    bool is_whole;    /* it holds such things as class numbers, which are either right or wrong */
    float tolerance;  /* in the self-test. 0 if it is not compared */
} ek_output;

typedef struct ek_framing ek_framing; /* description.h has these three */
typedef struct ek_tail ek_tail;
typedef struct ek_decoding ek_decoding;

typedef struct {
    const char *name;
    int output_count;
    const ek_output *outputs; /* of the compiled file, in its order */
    int result_count;
    const ek_output *results; /* of the `tail`, or without one the outputs again */
    int label_count;
    const char *const *labels;
    const ek_framing *framing;   /* NULL if it takes no image */
    const ek_tail *tail;         /* NULL if nothing has to run between the compiled file and the decoder */
    const ek_decoding *decoding; /* NULL if the library cannot make answers of its outputs */
} ek_model;

/* Describes an output that the runtime has left at `data`, in the type and order that model.h states. */
ek_tensor ek_output_at(const ek_model *model, int output, const void *data);

/* Says that a tensor's channels lie interleaved in blocks, as in Rockchip's NC1HWC2. NHWC is one such block.
 * Blocks and cells may be more than the output needs. Returns false if they are fewer. */
bool ek_set_blocks(ek_tensor *tensor, const ek_output *output, uint32_t blocks, uint32_t cells, uint32_t block_size);

/* ---- Images */

typedef enum { EK_RGB, EK_BGR, EK_RGBA, EK_BGRA, EK_GRAY } ek_color;

#define EK_LONGEST_SIDE 16384

typedef struct {
    const uint8_t *pixels;
    int width;
    int height;
    size_t pitch; /* bytes from one row to the next, or 0 if rows have no padding */
    ek_color color;
} ek_image;

typedef struct {
    int left;
    int top;
    int width;
    int height;
} ek_rect;

/* Says where an image of this size lies in the model's input once it is resized. A crop reaches beyond the input.
 * It is for those who resize in hardware. */
ek_rect ek_place(const ek_model *model, int width, int height);

/* Resizes, pads and converts an image into the model's input, whose rows are `pitch` bytes apart, or 0 if unpadded.
 * Returns false if a side is not from 1 to EK_LONGEST_SIDE, if the model was not validated on image files, if the
 * gate would cut the image into several windows, or if the model takes tiles and the image is not one. */
bool ek_fill_input(const ek_model *model, const ek_image *image, void *input, size_t pitch);

/* ---- Answers. Their places are in the image's pixels. */

typedef struct {
    float x;
    float y;
} ek_point;

typedef struct {
    float left;
    float top;
    float right;
    float bottom;
} ek_box;

typedef struct {
    float x;
    float y;
    float confidence;
} ek_keypoint;

typedef struct {
    int class_id;
    const char *label; /* empty if the class has no name */
    float score;
    ek_box box;          /* all 0 for a class of the whole image */
    bool is_rotated;     /* then `box` is the upright one around `corners` */
    ek_point corners[4]; /* clockwise */
    int keypoint_count;
    ek_keypoint *keypoints;
    int mask_weight_count;
    float *mask_weights; /* for ek_draw_mask */
} ek_answer;

/* The decoder's note of something that may become an answer. It is here only for its size. */
typedef struct {
    float score;
    int32_t index;
    int32_t class_id;
    float outline[5];
} ek_candidate;

/* All that decoding one frame needs. Each thread needs its own. */
typedef struct {
    /* The answers to the last frame, the best first. */
    ek_answer *answers;
    int count;
    bool ran_out_of_room; /* a small workspace made it leave out the weakest candidates */

    /* The values of the model's `results` for that frame. */
    ek_tensor *results;

    /* The rest is the library's own. */
    const ek_model *model;
    ek_candidate *candidates;
    int candidate_count;
    int candidate_room;
    int answer_room;
    float *answer_floats;
    float *scratch;
    float *tail_memory;
    int width;
    int height;
    ek_rect placement;
} ek_decoder;

#define EK_ALIGNMENT 16

/* The bytes of a workspace. Each model.h fills in the numbers. */
#define EK_WORKSPACE_BYTES(results, floats, candidates, answers, answer_floats)                               \
    (EK_ALIGNMENT + (results) * sizeof(ek_tensor) + (floats) * sizeof(float) +                                \
     (candidates) * sizeof(ek_candidate) +                                                                    \
     ((candidates) < (answers) ? (candidates) : (answers)) * (sizeof(ek_answer) + (answer_floats) * sizeof(float)))

/* Gives a decoder its workspace, which must outlive it. Returns false if that is too small even for one answer. */
bool ek_decoder_init(ek_decoder *decoder, const ek_model *model, void *workspace, size_t bytes);

#define EK_USUAL_SCORE 0.25f /* from which predict.py shows an object */

/* Makes answers of the compiled file's outputs for an image of this size, and returns their number.
 * No `min_score` goes below the one that the gate used. A model that takes no image ignores the size.
 * Returns -1 if the model has no `decoding`, or a side is not from 1 to EK_LONGEST_SIDE. */
int ek_decode(ek_decoder *decoder, const ek_tensor outputs[], int width, int height, float min_score);

/* Only fills in the decoder's `results`, for an application that decodes them itself. */
void ek_run_tail(ek_decoder *decoder, const ek_tensor outputs[]);

/* Sets the pixels of one answer's mask to `value`, in a plane of bytes as large as the image, and leaves the others.
 * It reads the outputs again, so call it before the model's next run. Returns how many pixels it set. */
size_t ek_draw_mask(ek_decoder *decoder, const ek_answer *answer, uint8_t value, uint8_t *plane, size_t pitch);

/* ---- Pipelines */

typedef enum { EK_SHAPE_BOX, EK_SHAPE_OUTLINE, EK_SHAPE_ROTATED, EK_SHAPE_ALIGNED } ek_shape;

/* Which objects a later stage looks at, and how they are cut out. That stage's model.h declares it. */
typedef struct {
    float min_score; /* for the earlier stage's ek_decode */
    int max_crops;   /* of one frame, or 0 for no limit */

    /* The rest is the library's own. It mirrors the pipeline's `joins` in the manifest. */
    ek_shape shape;
    int width;
    int height;
    bool takes_any_class;
    int class_count;
    const int *classes;
    float min_size;
    double margin;
    double shift[2];
    bool keep_aspect;
    int keypoint_count;
    const int *keypoints;
    double angle;
    int template_count;
    const double *template_points;
    bool repeats_edge;
    bool is_text;
} ek_join;

/* A parallelogram of a frame, as an image of this size. */
typedef struct {
    ek_point corner; /* where the crop's top left lies in the frame */
    ek_point across; /* the step in the frame from one of the crop's columns to the next */
    ek_point down;   /* and from one row to the next */
    int width;
    int height;
} ek_crop;

/* Works out an object's crop in a frame of this size. Returns false if the join does not take that object. */
bool ek_crop_of(const ek_join *join, const ek_answer *object, int width, int height, ek_crop *crop);

/* Writes a crop's pixels to `memory`, which has room for ek_crop_bytes. The image is for ek_fill_input. */
ek_image ek_cut_out(const ek_join *join, const ek_crop *crop, const ek_image *frame, uint8_t *memory);
size_t ek_crop_bytes(const ek_crop *crop, ek_color color);

/* These two go from a crop's pixels to its frame's. Draw an answer's mask before moving it. */
ek_point ek_in_frame(const ek_crop *crop, float x, float y);
void ek_move_to_frame(ek_answer *answer, const ek_crop *crop, int width, int height);

/* ---- The self-test */

/* How far an output was from what is expected, over any number of samples. Start with zeros. */
typedef struct {
    double error;
    double size;
} ek_check;

void ek_compare(ek_check *check, const ek_output *output, const ek_tensor *found, const ek_tensor *expected);

/* Gives the size of the difference over that of the expected values. It passes up to the output's `tolerance`. */
float ek_distance(const ek_check *check, const ek_output *output);

#ifdef __cplusplus
}
#endif

#endif
