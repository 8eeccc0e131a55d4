/* The types in which a model.c describes its model to the library. An application needs none of them. */
#ifndef EK_DESCRIPTION_H
#define EK_DESCRIPTION_H

#include "edgekiln.h"

/* ---- From an image to the input */

typedef enum { EK_STRETCH, EK_CROP, EK_LETTERBOX_CENTRE, EK_LETTERBOX_TOP_LEFT, EK_LINE, EK_TILE } ek_resize;
typedef enum { EK_NEAREST, EK_BILINEAR, EK_BICUBIC, EK_LANCZOS } ek_interpolation;

struct ek_framing {
    int width;
    int height;
    ek_color color;
    ek_resize resize;
    double crop_fraction;
    ek_interpolation interpolation;
    bool antialias; /* true resizes as Pillow does, and false as OpenCV does */
    uint8_t pad;
    bool can_fill;         /* the input is bytes, and the gate made them of image files */
    double longest_line;   /* at the input's height. The gate cut a longer one into windows. 0 if it cut none */
    bool is_planar;        /* NCHW */
    const uint8_t *levels; /* for each channel, the byte that stands for each of 256 levels. NULL if the level does */
};

/* ---- The end of the model that was cut off */

struct ek_tail {
    void (*run)(const ek_tensor outputs[], float *memory);
    size_t floats;         /* of memory */
    const size_t *offsets; /* where each result lies in it */
};

/* ---- A detector's head. It mirrors `decoding.head` of the manifest, member for member. */

typedef enum { EK_NO_ACTIVATION, EK_SIGMOID, EK_SOFTMAX } ek_activation;

/* A value is at start + cell * cell_step + anchor * anchor_step + column * column_step. No columns, no such part. */
typedef struct {
    int output;
    uint32_t start;
    int columns;
    uint32_t cell_step;
    uint32_t anchor_step;
    uint32_t column_step;
} ek_part;

/* A grid with one candidate for each anchor in each cell. A plain list is one row of cells with a stride of 0. */
typedef struct {
    int rows;
    int columns;
    ek_point stride;
    int anchor_count;
    const ek_point *anchors; /* width and height in pixels: the unit of a box's values */
    ek_part box;
    ek_part scores;
    ek_part objectness;
    ek_part class_id;
    ek_part keypoints;
    ek_part mask_weights;
    ek_part angle;
} ek_level;

typedef struct {
    enum { EK_BOX_CENTRE, EK_BOX_CORNERS, EK_BOX_DISTANCES, EK_BOX_OFFSETS, EK_BOX_YOLOV5, EK_BOX_YOLOV3 } coding;
    float cell_offset;
    int bins; /* with more than 1, each value is the mean bin under a softmax */
    float variances[2];
    ek_activation activation;
    bool y_first;
} ek_box_coding;

typedef struct {
    ek_activation activation;
    enum { EK_BACKGROUND_NONE, EK_BACKGROUND_FIRST, EK_BACKGROUND_LAST } background;
    ek_activation objectness_activation;
    bool root; /* the score is the square root of class times objectness */
} ek_score_rule;

typedef struct {
    enum { EK_KEYPOINTS_ABSOLUTE, EK_KEYPOINTS_STRIDE, EK_KEYPOINTS_ANCHOR } coding;
    int values; /* of each: 2, or 3 with a confidence */
    ek_point scale;
    float cell_offset;
    ek_activation activation;
} ek_keypoint_coding;

typedef struct {
    ek_activation activation;
    float offset;
    float scale;
} ek_angle_coding;

typedef struct {
    int output;
    int channels;
    int rows;
    int columns;
    bool channels_last;
} ek_prototypes;

typedef struct {
    int level_count;
    const ek_level *levels;
    ek_box_coding box;
    ek_score_rule score;
    enum { EK_SUPPRESSION_NONE, EK_SUPPRESSION_GREEDY, EK_SUPPRESSION_AVERAGED, EK_SUPPRESSION_ROTATED } suppression;
    ek_keypoint_coding keypoints;
    ek_angle_coding angle;
    ek_prototypes prototypes;
    bool has_count; /* an output's one value says how many of a list's candidates are real */
    int count_output;
} ek_head;

/* ---- The pose of one person, hand or face. It mirrors `decoding.settings.pose_head` of the manifest. */

/* A value is at start + keypoint * keypoint_step + row * row_step + column * column_step. No rows, no such part. */
typedef struct {
    int output;
    uint32_t start;
    uint32_t keypoint_step;
    int rows;
    int columns;
    uint32_t row_step;
    uint32_t column_step;
    bool logits;
} ek_pose_part;

typedef struct {
    enum { EK_POSE_COORDINATES, EK_POSE_BINS, EK_POSE_HEATMAPS } coding;
    ek_point scale; /* a keypoint is at its place * scale + shift */
    ek_point shift;
    enum {
        EK_REFINEMENT_NONE,
        EK_REFINEMENT_QUARTER,
        EK_REFINEMENT_PARABOLA,
        EK_REFINEMENT_OFFSETS,
        EK_REFINEMENT_MEAN
    } refinement;
    float cell; /* the side of a cell of `heatmaps`, in the unit of `x` and `y` */
    ek_pose_part x;
    ek_pose_part y;
    ek_pose_part confidence;
    ek_pose_part heatmaps;
    ek_pose_part presence;
} ek_pose_head;

/* ---- The classes of a whole image, in the first result */

typedef struct {
    enum { EK_FORM_NUMBERS, EK_FORM_LOGITS, EK_FORM_SOFTMAX, EK_FORM_SIGMOIDS } form;
    int count;
} ek_classes;

/* ---- From the results to answers */

struct ek_decoding {
    /* One of the functions below. A linker can drop those that no model names. */
    void (*decode)(ek_decoder *decoder, float min_score);
    const ek_head *head;
    const ek_pose_head *pose_head;
    const ek_classes *classes;

    float min_score;
    float max_overlap;
    bool multi_label; /* a box counts for every class that scores */
    int max_candidates;
    int max_answers;
    int keypoint_count;    /* of each answer */
    int mask_weight_count; /* likewise */
    int scratch_floats;
};

void ek_decode_objects(ek_decoder *decoder, float min_score);
void ek_decode_pose(ek_decoder *decoder, float min_score);
void ek_decode_best_classes(ek_decoder *decoder, float min_score);
void ek_decode_present_classes(ek_decoder *decoder, float min_score);

#endif
