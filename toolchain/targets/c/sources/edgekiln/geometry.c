/* Reads a candidate's box, angle, keypoints and mask weights, in the input's pixels. */
#include "internal.h"

#define LARGEST_EXPONENT 20.0f

ek_site ek_site_of(const ek_decoder *decoder, const ek_candidate *candidate) {
    const ek_head *head = decoder->model->decoding->head;
    const ek_level *level = head->levels;
    int32_t index = candidate->index;
    for (; index >= level->rows * level->columns * level->anchor_count; level++) {
        index -= level->rows * level->columns * level->anchor_count;
    }
    return (ek_site){
        .head = head,
        .results = decoder->results,
        .level = level,
        .cell = index / level->anchor_count,
        .anchor = index % level->anchor_count,
    };
}

static ek_point point_in_cell(const ek_site *site, float offset) {
    const ek_level *level = site->level;
    return (ek_point){
        .x = ((float)(site->cell % level->columns) + offset) * level->stride.x,
        .y = ((float)(site->cell / level->columns) + offset) * level->stride.y,
    };
}

static ek_point ordered_pair(const ek_site *site, float first, float second) {
    return site->head->box.y_first ? (ek_point){second, first} : (ek_point){first, second};
}

static ek_point turned(ek_point point, float angle) {
    float cosine = cosf(angle);
    float sine = sinf(angle);
    return (ek_point){point.x * cosine - point.y * sine, point.x * sine + point.y * cosine};
}

/* Gives one of a box's four values. With bins, that is the mean bin under their softmax. */
static float box_value(const ek_site *site, int which) {
    const ek_part *box = &site->level->box;
    int bins = site->head->box.bins;
    if (bins == 1) return ek_part_value(site, box, which);

    float peak = -INFINITY;
    float total = 0;
    float moment = 0;
    for (int first = 0; first < bins; first += EK_CHUNK) {
        float logits[EK_CHUNK];
        int count = ek_read_chunk(site, box, which * bins + first, (which + 1) * bins, logits);
        float earlier_peak = peak;
        for (int at = 0; at < count; at++) peak = ek_max(peak, logits[at]);
        if (first > 0) {
            total *= expf(earlier_peak - peak);
            moment *= expf(earlier_peak - peak);
        }
        for (int at = 0; at < count; at++) {
            float odds = expf(logits[at] - peak);
            total += odds;
            moment += odds * (float)(first + at);
        }
    }
    return moment / total;
}

/* A box along one axis. */
typedef struct {
    float shift; /* of its centre, from the cell's point */
    float size;
} extent;

static extent extent_of(const ek_box_coding *box, float a, float b, float anchor, float stride) {
    switch (box->coding) {
    case EK_BOX_CORNERS: return (extent){(a + b) / 2 * anchor, (b - a) * anchor};
    case EK_BOX_DISTANCES: return (extent){(b - a) / 2 * anchor, (a + b) * anchor};
    case EK_BOX_OFFSETS:
        return (extent){a * box->variances[0] * anchor, expf(ek_min(LARGEST_EXPONENT, b * box->variances[1])) * anchor};
    case EK_BOX_YOLOV5: {
        float growth = 2 * ek_activated(box->activation, b);
        return (extent){(2 * ek_activated(box->activation, a) - 0.5f) * stride, growth * growth * anchor};
    }
    case EK_BOX_YOLOV3:
        return (extent){ek_activated(box->activation, a) * stride, expf(ek_min(LARGEST_EXPONENT, b)) * anchor};
    default: return (extent){a * anchor, b * anchor};
    }
}

ek_region ek_region_at(const ek_site *site) {
    const ek_head *head = site->head;
    const ek_level *level = site->level;
    ek_point a = ordered_pair(site, box_value(site, 0), box_value(site, 1));
    ek_point b = ordered_pair(site, box_value(site, 2), box_value(site, 3));
    ek_point anchor = level->anchors[site->anchor];
    extent across = extent_of(&head->box, a.x, b.x, anchor.x, level->stride.x);
    extent down = extent_of(&head->box, a.y, b.y, anchor.y, level->stride.y);

    ek_point shift = {across.shift, down.shift};
    float angle = 0;
    if (level->angle.columns) {
        float value = ek_activated(head->angle.activation, ek_part_value(site, &level->angle, 0));
        angle = (value + head->angle.offset) * head->angle.scale;
        if (head->box.coding == EK_BOX_DISTANCES) shift = turned(shift, angle);
    }
    ek_point point = point_in_cell(site, head->box.cell_offset);
    return (ek_region){
        .centre = {point.x + shift.x, point.y + shift.y},
        .size = {across.size, down.size},
        .angle = angle,
    };
}

void ek_set_corners(ek_answer *answer, const ek_site *site) {
    static const ek_point signs[4] = {{-1, -1}, {1, -1}, {1, 1}, {-1, 1}};
    ek_region region = ek_region_at(site);
    answer->is_rotated = true;
    answer->box = EK_EMPTY_BOX;
    for (int at = 0; at < 4; at++) {
        ek_point half = {signs[at].x * region.size.x / 2, signs[at].y * region.size.y / 2};
        ek_point reach = turned(half, region.angle);
        answer->corners[at] = (ek_point){region.centre.x + reach.x, region.centre.y + reach.y};
        ek_widen(&answer->box, answer->corners[at].x, answer->corners[at].y);
    }
}

static ek_keypoint keypoint_at(const ek_site *site, int number) {
    const ek_keypoint_coding *coding = &site->head->keypoints;
    const ek_level *level = site->level;
    const ek_part *part = &level->keypoints;
    int first = number * coding->values;
    ek_point value = ordered_pair(site, ek_part_value(site, part, first), ek_part_value(site, part, first + 1));
    ek_keypoint keypoint = {.x = value.x * coding->scale.x, .y = value.y * coding->scale.y, .confidence = 1};
    if (coding->coding != EK_KEYPOINTS_ABSOLUTE) {
        ek_point point = point_in_cell(site, coding->cell_offset);
        ek_point unit = coding->coding == EK_KEYPOINTS_STRIDE ? level->stride : level->anchors[site->anchor];
        keypoint.x = point.x + keypoint.x * unit.x;
        keypoint.y = point.y + keypoint.y * unit.y;
    }
    if (coding->values > 2) {
        keypoint.confidence = ek_activated(coding->activation, ek_part_value(site, part, first + 2));
    }
    return keypoint;
}

void ek_add_details(ek_answer *answer, const ek_site *site, float share) {
    for (int at = 0; at < answer->keypoint_count; at++) {
        ek_keypoint keypoint = keypoint_at(site, at);
        answer->keypoints[at].x += share * keypoint.x;
        answer->keypoints[at].y += share * keypoint.y;
        answer->keypoints[at].confidence += share * keypoint.confidence;
    }
    for (int at = 0; at < answer->mask_weight_count; at++) {
        answer->mask_weights[at] += share * ek_part_value(site, &site->level->mask_weights, at);
    }
}
