/* Reads the pose of one person, hand or face. */
#include "internal.h"

#define SEEN 0.3f         /* the confidence from which a keypoint counts for the box */
#define LEAST_HEAT 0.001f /* of which a logarithm is taken */
#define MEAN_REACH 3      /* cells on each side */
#define LEAST_TO_REFINE 0.5f

/* One keypoint's value, or its map of values. */
typedef struct {
    const ek_tensor *tensor;
    const ek_pose_part *part;
    int keypoint;
} map;

typedef struct {
    int column;
    int row;
} cell;

static map map_of(const ek_decoder *decoder, const ek_pose_part *part, int keypoint) {
    return (map){.tensor = &decoder->results[part->output], .part = part, .keypoint = keypoint};
}

static float value_at(map values, int column, int row) {
    const ek_pose_part *part = values.part;
    uint32_t start = part->start + (uint32_t)values.keypoint * part->keypoint_step;
    return ek_value(values.tensor, start + (uint32_t)row * part->row_step + (uint32_t)column * part->column_step);
}

static float confidence_at(map values, int column, int row) {
    return ek_activated(values.part->logits ? EK_SIGMOID : EK_NO_ACTIVATION, value_at(values, column, row));
}

/* Of equal values the first wins, row by row. */
static cell peak_of(map values) {
    cell best = {0, 0};
    float peak = -INFINITY;
    for (int row = 0; row < values.part->rows; row++) {
        for (int column = 0; column < values.part->columns; column++) {
            float value = value_at(values, column, row);
            if (value > peak) {
                best = (cell){column, row};
                peak = value;
            }
        }
    }
    return best;
}

/* Moves a place, in cells, to the middle of the heat around it, as MediaPipe does. */
static ek_point weighted_mean(map heat, ek_point place) {
    int columns = heat.part->columns;
    int rows = heat.part->rows;
    if (!(place.x > -1 && place.x < (float)columns && place.y > -1 && place.y < (float)rows)) return place;

    cell own = {(int)place.x, (int)place.y};
    ek_point moment = {0, 0};
    float total = 0;
    float peak = 0;
    for (int row = own.row - MEAN_REACH; row <= own.row + MEAN_REACH; row++) {
        for (int column = own.column - MEAN_REACH; column <= own.column + MEAN_REACH; column++) {
            if (row < 0 || row >= rows || column < 0 || column >= columns) continue;
            float weight = confidence_at(heat, column, row);
            moment.x += weight * (float)column;
            moment.y += weight * (float)row;
            total += weight;
            peak = ek_max(peak, weight);
        }
    }
    return peak >= LEAST_TO_REFINE ? (ek_point){moment.x / total, moment.y / total} : place;
}

static ek_keypoint from_coordinates(const ek_decoder *decoder, const ek_pose_head *head, int number) {
    ek_keypoint keypoint = {
        .x = value_at(map_of(decoder, &head->x, number), 0, 0),
        .y = value_at(map_of(decoder, &head->y, number), 0, 0),
        .confidence = head->confidence.rows ? confidence_at(map_of(decoder, &head->confidence, number), 0, 0) : 1,
    };
    if (head->refinement == EK_REFINEMENT_MEAN) {
        ek_point in_cells = {keypoint.x / head->cell, keypoint.y / head->cell};
        ek_point mean = weighted_mean(map_of(decoder, &head->heatmaps, number), in_cells);
        keypoint.x = mean.x * head->cell;
        keypoint.y = mean.y * head->cell;
    }
    return keypoint;
}

static ek_keypoint from_bins(const ek_decoder *decoder, const ek_pose_head *head, int number) {
    map across = map_of(decoder, &head->x, number);
    map down = map_of(decoder, &head->y, number);
    int x = peak_of(across).column;
    int y = peak_of(down).column;
    return (ek_keypoint){(float)x, (float)y, ek_min(value_at(across, x, 0), value_at(down, y, 0))};
}

static float quarter_towards_higher(float before, float after) {
    return (float)((after > before) - (after < before)) / 4;
}

/* Finds the centre of a Gaussian from three of its values, in cells from the middle one. */
static float top_of_parabola(float before, float peak, float after) {
    float rise = logf(ek_max(peak, LEAST_HEAT) / ek_max(before, LEAST_HEAT));
    float fall = logf(ek_max(peak, LEAST_HEAT) / ek_max(after, LEAST_HEAT));
    return (rise - fall) / ek_max(2 * (rise + fall), 1e-9f);
}

static ek_keypoint from_heatmaps(const ek_decoder *decoder, const ek_pose_head *head, int number) {
    map heat = map_of(decoder, &head->heatmaps, number);
    cell peak = peak_of(heat);
    int x = peak.column;
    int y = peak.row;
    ek_keypoint keypoint = {(float)x, (float)y, confidence_at(heat, x, y)};
    bool is_inner_column = x > 0 && x < heat.part->columns - 1;
    bool is_inner_row = y > 0 && y < heat.part->rows - 1;

    if (head->refinement == EK_REFINEMENT_OFFSETS) {
        keypoint.x += value_at(map_of(decoder, &head->x, number), x, y) / head->scale.x;
        keypoint.y += value_at(map_of(decoder, &head->y, number), x, y) / head->scale.y;
    } else if (head->refinement == EK_REFINEMENT_QUARTER && is_inner_column && is_inner_row && x > 1 && y > 1) {
        keypoint.x += quarter_towards_higher(confidence_at(heat, x - 1, y), confidence_at(heat, x + 1, y));
        keypoint.y += quarter_towards_higher(confidence_at(heat, x, y - 1), confidence_at(heat, x, y + 1));
    } else if (head->refinement == EK_REFINEMENT_PARABOLA) {
        float top = keypoint.confidence;
        if (is_inner_column) {
            keypoint.x += top_of_parabola(confidence_at(heat, x - 1, y), top, confidence_at(heat, x + 1, y));
        }
        if (is_inner_row) {
            keypoint.y += top_of_parabola(confidence_at(heat, x, y - 1), top, confidence_at(heat, x, y + 1));
        }
    }
    return keypoint;
}

static ek_keypoint keypoint_of(const ek_decoder *decoder, const ek_pose_head *head, int number) {
    switch (head->coding) {
    case EK_POSE_BINS: return from_bins(decoder, head, number);
    case EK_POSE_HEATMAPS: return from_heatmaps(decoder, head, number);
    default: return from_coordinates(decoder, head, number);
    }
}

/* Gives the box around the keypoints that are seen, or around the most confident if none is. */
static ek_box box_around(const ek_keypoint keypoints[], int count) {
    float highest = 0;
    for (int at = 0; at < count; at++) highest = ek_max(highest, keypoints[at].confidence);
    ek_box box = EK_EMPTY_BOX;
    for (int at = 0; at < count; at++) {
        if (keypoints[at].confidence >= ek_min(SEEN, highest)) ek_widen(&box, keypoints[at].x, keypoints[at].y);
    }
    return box;
}

void ek_decode_pose(ek_decoder *decoder, float min_score) {
    const ek_pose_head *head = decoder->model->decoding->pose_head;
    ek_answer *answer = ek_new_answer(decoder, 0, 0);
    bool is_finite = true;
    for (int at = 0; at < answer->keypoint_count; at++) {
        ek_keypoint found = keypoint_of(decoder, head, at);
        is_finite = is_finite && isfinite(found.x) && isfinite(found.y) && !isnan(found.confidence);
        answer->keypoints[at] = (ek_keypoint){
            .x = found.x * head->scale.x + head->shift.x,
            .y = found.y * head->scale.y + head->shift.y,
            .confidence = ek_clamp(found.confidence, 0, 1),
        };
        answer->score += answer->keypoints[at].confidence;
    }
    answer->score /= (float)answer->keypoint_count;
    if (head->presence.rows) answer->score = ek_clamp(confidence_at(map_of(decoder, &head->presence, 0), 0, 0), 0, 1);
    answer->box = box_around(answer->keypoints, answer->keypoint_count);
    if (!is_finite || answer->score < min_score) decoder->count = 0;
    ek_move_to_image(decoder);
}
