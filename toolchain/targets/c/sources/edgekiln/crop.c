/* Works out the crop that a later stage of a pipeline takes of an object. Places are complex numbers, x + y i. */
#include "internal.h"

#define PI 3.14159265358979323846
#define ELONGATED 1.5            /* times its thickness, from which a line of text is read along its longer side */
#define STEEPEST (80 * PI / 180) /* a line that rises more steeply is read downwards */
#define LARGEST 8                /* times the frame's longer side. A larger outline is a detector's fault */

/* Not every C library for small chips has complex.h. */
typedef struct {
    double x;
    double y;
} place;

static place sum(place a, place b) { return (place){a.x + b.x, a.y + b.y}; }
static place difference(place a, place b) { return (place){a.x - b.x, a.y - b.y}; }
static place scaled(place a, double factor) { return (place){a.x * factor, a.y * factor}; }
static place product(place a, place b) { return (place){a.x * b.x - a.y * b.y, a.x * b.y + a.y * b.x}; }
static place conjugate(place a) { return (place){a.x, -a.y}; }
static place quarter_turned(place a) { return (place){-a.y, a.x}; }
static double length(place a) { return hypot(a.x, a.y); }
static double phase(place a) { return atan2(a.y, a.x); }
static ek_point rounded(place a) { return (ek_point){(float)a.x, (float)a.y}; }

/* A crop by its centre and its whole sides, before anything says that it is sound. */
typedef struct {
    place centre;
    place across;
    place down;
    double width;
    double height;
} sketch;

static const sketch NO_CROP = {{0, 0}, {0, 0}, {0, 0}, 0, 0};

static place keypoint(const ek_join *join, const ek_answer *object, int number) {
    const ek_keypoint *found = &object->keypoints[join->keypoint_count ? join->keypoints[number] : number];
    return (place){found->x, found->y};
}

static place corner_of(const ek_answer *object, int number) {
    if (object->is_rotated) return (place){object->corners[number].x, object->corners[number].y};
    const ek_box *box = &object->box;
    return (place){number == 0 || number == 3 ? box->left : box->right, number < 2 ? box->top : box->bottom};
}

/* Gives the box after the join's shift, aspect and margin, in MediaPipe's order. Its sides are not rounded. */
static sketch grown_box(const ek_join *join, const ek_answer *object, place turn) {
    place near = {object->box.left, object->box.top};
    place size = difference((place){object->box.right, object->box.bottom}, near);
    place shift = product((place){join->shift[0] * size.x, join->shift[1] * size.y}, turn);
    place centre = sum(sum(near, scaled(size, 0.5)), shift);
    if (join->keep_aspect) {
        size = scaled((place){join->width, join->height}, fmax(size.x / join->width, size.y / join->height));
    }
    size = scaled(size, 1 + 2 * join->margin);
    return (sketch){centre, scaled(turn, size.x), scaled(quarter_turned(turn), size.y), size.x, size.y};
}

/* Takes whole pixels, so that the model's own resizing is the only one. */
static sketch box_crop(const ek_join *join, const ek_answer *object, int width, int height) {
    sketch grown = grown_box(join, object, (place){1, 0});
    place near = {rint(grown.centre.x - grown.width / 2), rint(grown.centre.y - grown.height / 2)};
    place far = {rint(grown.centre.x + grown.width / 2), rint(grown.centre.y + grown.height / 2)};
    if (!join->keep_aspect) {
        near = (place){fmax(near.x, 0), fmax(near.y, 0)};
        far = (place){fmin(far.x, width), fmin(far.y, height)};
    }
    place size = difference(far, near);
    return (sketch){scaled(sum(near, far), 0.5), {size.x, 0}, {0, size.y}, size.x, size.y};
}

/* Turns the box about its centre, until the line from one keypoint to another has the join's angle in the crop. */
static sketch rotated_crop(const ek_join *join, const ek_answer *object) {
    place line = difference(keypoint(join, object, 1), keypoint(join, object, 0));
    if (length(line) == 0) return NO_CROP;
    double angle = phase(line) + join->angle * PI / 180;
    sketch grown = grown_box(join, object, (place){cos(angle), sin(angle)});
    grown.width = join->keep_aspect ? join->width : rint(grown.width);
    grown.height = join->keep_aspect ? join->height : rint(grown.height);
    return grown;
}

static place template_point(const ek_join *join, int number) {
    return (place){join->template_points[2 * number], join->template_points[2 * number + 1]};
}

/* Moves, turns and scales the keypoints onto the template, with the least squared error there. */
static sketch aligned_crop(const ek_join *join, const ek_answer *object) {
    int count = join->keypoint_count ? join->keypoint_count : object->keypoint_count;
    place found = {0, 0};
    place wanted = {0, 0};
    for (int at = 0; at < count; at++) {
        found = sum(found, keypoint(join, object, at));
        wanted = sum(wanted, template_point(join, at));
    }
    found = scaled(found, 1.0 / count);
    wanted = scaled(wanted, 1.0 / count);

    place correlation = {0, 0};
    double variance = 0;
    for (int at = 0; at < count; at++) {
        place spread = difference(keypoint(join, object, at), found);
        correlation = sum(correlation, product(conjugate(spread), difference(template_point(join, at), wanted)));
        variance += length(spread) * length(spread);
    }
    if (length(correlation) == 0) return NO_CROP;

    /* In the frame, for one pixel of the crop. */
    place step = scaled(conjugate(correlation), variance / length(correlation) / length(correlation));
    place centre = sum(found, product(difference((place){join->width / 2.0, join->height / 2.0}, wanted), step));
    step = scaled(step, 1 + 2 * join->margin);
    place down = scaled(quarter_turned(step), join->height);
    return (sketch){centre, scaled(step, join->width), down, join->width, join->height};
}

/* Chooses which of two sides runs across the crop and which down, and which way each of them points. */
static sketch in_reading_order(place one, place other, bool is_text) {
    bool is_line = is_text && fmax(length(one), length(other)) >= ELONGATED * fmin(length(one), length(other));
    bool is_flatter = fabs(one.x) / length(one) > fabs(other.x) / length(other);
    bool runs_across = is_line ? length(one) > length(other) : is_flatter;
    sketch crop = {.across = runs_across ? one : other, .down = runs_across ? other : one};
    if (phase(crop.across) <= -STEEPEST || phase(crop.across) > PI - STEEPEST) crop.across = scaled(crop.across, -1);
    if (product(crop.down, conjugate(crop.across)).y < 0) crop.down = scaled(crop.down, -1); /* no mirror image */
    return crop;
}

/* Straightens four corners, which may come in any order, and keeps their scale. */
static sketch outline_crop(const ek_join *join, const ek_answer *object) {
    place corners[4];
    place centre = {0, 0};
    for (int at = 0; at < 4; at++) {
        corners[at] = join->keypoint_count ? keypoint(join, object, at) : corner_of(object, at);
        centre = sum(centre, scaled(corners[at], 0.25));
    }
    for (int sorted = 1; sorted < 4; sorted++) {
        place next = corners[sorted];
        int at = sorted;
        for (; at > 0 && phase(difference(corners[at - 1], centre)) > phase(difference(next, centre)); at--) {
            corners[at] = corners[at - 1];
        }
        corners[at] = next;
    }
    place one = scaled(sum(difference(corners[1], corners[0]), difference(corners[2], corners[3])), 0.5);
    place other = scaled(sum(difference(corners[2], corners[1]), difference(corners[3], corners[0])), 0.5);
    double thickness = fmin(length(one), length(other));
    if (thickness == 0) return NO_CROP;

    sketch crop = in_reading_order(one, other, join->is_text);
    crop.centre = centre;
    crop.across = scaled(crop.across, 1 + 2 * join->margin * thickness / length(crop.across));
    crop.down = scaled(crop.down, 1 + 2 * join->margin * thickness / length(crop.down));
    crop.width = rint(length(crop.across));
    crop.height = rint(length(crop.down));
    return crop;
}

static bool is_wanted(const ek_join *join, const ek_answer *object) {
    bool has_its_class = join->takes_any_class;
    for (int at = 0; at < join->class_count; at++) has_its_class |= join->classes[at] == object->class_id;
    float side = ek_min(object->box.right - object->box.left, object->box.bottom - object->box.top);
    return has_its_class && object->score >= join->min_score && side >= join->min_size;
}

/* Guards against an answer of another model than the join's parent. */
static bool has_its_keypoints(const ek_join *join, const ek_answer *object) {
    for (int at = 0; at < join->keypoint_count; at++) {
        if (join->keypoints[at] >= object->keypoint_count) return false;
    }
    if (join->keypoint_count) return true;
    if (join->shape == EK_SHAPE_ALIGNED) return object->keypoint_count == join->template_count;
    return join->shape != EK_SHAPE_ROTATED || object->keypoint_count == 2;
}

static sketch sketch_of(const ek_join *join, const ek_answer *object, int width, int height) {
    switch (join->shape) {
    case EK_SHAPE_BOX: return box_crop(join, object, width, height);
    case EK_SHAPE_ROTATED: return rotated_crop(join, object);
    case EK_SHAPE_ALIGNED: return aligned_crop(join, object);
    default: {
        sketch crop = outline_crop(join, object);
        return fmax(crop.width, crop.height) > LARGEST * fmax(width, height) ? NO_CROP : crop;
    }
    }
}

bool ek_crop_of(const ek_join *join, const ek_answer *object, int width, int height, ek_crop *crop) {
    if (!is_wanted(join, object) || !has_its_keypoints(join, object)) return false;
    sketch found = sketch_of(join, object, width, height);
    bool fits = found.width >= 1 && found.height >= 1 && fmax(found.width, found.height) <= EK_LONGEST_SIDE;
    double pixel_area = product(found.down, conjugate(found.across)).y / found.width / found.height;
    if (!fits || !isfinite(length(found.centre) + pixel_area) || fabs(pixel_area) < 1e-9) return false;
    *crop = (ek_crop){
        .corner = rounded(difference(found.centre, scaled(sum(found.across, found.down), 0.5))),
        .across = rounded((place){found.across.x / found.width, found.across.y / found.width}),
        .down = rounded((place){found.down.x / found.height, found.down.y / found.height}),
        .width = (int)found.width,
        .height = (int)found.height,
    };
    return true;
}

/* ---- Back from a crop to its frame */

ek_point ek_in_frame(const ek_crop *crop, float x, float y) {
    return (ek_point){
        .x = crop->corner.x + x * crop->across.x + y * crop->down.x,
        .y = crop->corner.y + x * crop->across.y + y * crop->down.y,
    };
}

void ek_move_to_frame(ek_answer *answer, const ek_crop *crop, int width, int height) {
    ek_box box = EK_EMPTY_BOX;
    for (int at = 0; at < 4; at++) {
        ek_point corner = rounded(corner_of(answer, at));
        corner = ek_in_frame(crop, corner.x, corner.y);
        if (answer->is_rotated) answer->corners[at] = corner;
        ek_widen(&box, ek_clamp(corner.x, 0, (float)width), ek_clamp(corner.y, 0, (float)height));
    }
    answer->box = box;
    for (int at = 0; at < answer->keypoint_count; at++) {
        ek_keypoint *point = &answer->keypoints[at];
        ek_point moved = ek_in_frame(crop, point->x, point->y);
        point->x = moved.x;
        point->y = moved.y;
    }
}
