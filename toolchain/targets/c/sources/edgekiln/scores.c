/* Finds a detector's candidates that score enough. Nearly all fail a comparison of bytes, and cost nothing more. */
#include "internal.h"

#define MOST_PROBABILITY 1.1f /* rounding may take one past 1 */
#define LOGIT_SLACK 1e-3f     /* so that no rounding of a threshold loses a candidate */
#define NEARLY_WHOLE 0.25f
#define LARGEST_CLASS 0x1p24f

/* The least score, and what follows from it before any activation is computed. */
typedef struct {
    float score;
    float objectness;
    float class_value; /* for a softmax, less the largest of the candidate's values */
} thresholds;

/* Gives a value below which none is activated to as much as `least`. */
static float least_before(ek_activation activation, float least) {
    if (least <= 0) return -INFINITY;
    if (activation == EK_NO_ACTIVATION) return least;
    if (activation == EK_SOFTMAX) return logf(least) - LOGIT_SLACK;
    float below = ek_min(least, 1 - LOGIT_SLACK);
    return logf(below / (1 - below)) - LOGIT_SLACK;
}

static thresholds thresholds_for(const ek_head *head, float min_score) {
    const ek_score_rule *rule = &head->score;
    float factor = rule->root ? min_score * min_score : min_score;
    if (rule->root || head->levels[0].objectness.columns) factor /= MOST_PROBABILITY;
    return (thresholds){
        .score = min_score,
        .objectness = least_before(rule->objectness_activation, factor),
        .class_value = least_before(rule->activation, factor),
    };
}

/* Leaves out the background's column. */
static ek_part classes_of(const ek_head *head, const ek_level *level) {
    ek_part classes = level->scores;
    if (head->score.background != EK_BACKGROUND_NONE) classes.columns--;
    if (head->score.background == EK_BACKGROUND_FIRST) classes.start += classes.column_step;
    return classes;
}

static int best_column(const ek_site *site, const ek_part *part) {
    int best = 0;
    float peak = -INFINITY;
    for (int first = 0; first < part->columns; first += EK_CHUNK) {
        float values[EK_CHUNK];
        int count = ek_read_chunk(site, part, first, part->columns, values);
        for (int at = 0; at < count; at++) {
            if (values[at] > peak) {
                best = first + at;
                peak = values[at];
            }
        }
    }
    return best;
}

static float total_odds(const ek_site *site, const ek_part *logits, float peak) {
    float total = 0;
    for (int column = 0; column < logits->columns; column++) total += expf(ek_part_value(site, logits, column) - peak);
    return total;
}

static int32_t stated_class(const ek_site *site) {
    float number = ek_clamp(ek_part_value(site, &site->level->class_id, 0), -LARGEST_CLASS, LARGEST_CLASS);
    return (int32_t)(fabsf(number - rintf(number)) < NEARLY_WHOLE ? rintf(number) : number);
}

static void offer_site(ek_decoder *decoder, const ek_site *site, int32_t index, const thresholds *least) {
    const ek_score_rule *rule = &site->head->score;
    const ek_level *level = site->level;
    ek_part classes = classes_of(site->head, level);
    bool multi_label = decoder->model->decoding->multi_label;
    int start = multi_label ? 0 : best_column(site, &classes);
    int end = multi_label ? classes.columns : start + 1;

    bool is_softmax = rule->activation == EK_SOFTMAX;
    float peak = is_softmax ? ek_part_value(site, &level->scores, best_column(site, &level->scores)) : 0;
    float total = 0;
    float objectness = 1;
    if (level->objectness.columns) {
        objectness = ek_activated(rule->objectness_activation, ek_part_value(site, &level->objectness, 0));
    }
    for (int first = start; first < end; first += EK_CHUNK) {
        float values[EK_CHUNK];
        int count = ek_read_chunk(site, &classes, first, end, values);
        for (int at = 0; at < count; at++) {
            float value = values[at] - peak;
            if (!(value >= least->class_value)) continue;
            if (is_softmax && !total) total = total_odds(site, &level->scores, peak);
            float chance = is_softmax ? expf(value) / total : ek_activated(rule->activation, value);
            float score = rule->root ? sqrtf(ek_clamp(chance, 0, 1) * ek_clamp(objectness, 0, 1)) : chance * objectness;
            if (!(score >= least->score)) continue;
            ek_offer(decoder, score, index, level->class_id.columns ? stated_class(site) : first + at);
        }
    }
}

/* Screens some cells from this site on, by objectness where there is any, since that is a single column. */
static void screen_cells(const ek_site *site, int cells, const thresholds *least, bool passes[]) {
    bool has_objectness = site->level->objectness.columns > 0;
    if (!has_objectness && site->head->score.activation == EK_SOFTMAX) { /* no single value bounds a softmax */
        for (int at = 0; at < cells; at++) passes[at] = true;
        return;
    }
    ek_part part = has_objectness ? site->level->objectness : classes_of(site->head, site->level);
    ek_table table = {
        .tensor = &site->results[part.output],
        .start = ek_part_start(site, &part),
        .rows = cells,
        .row_step = part.cell_step,
        .columns = part.columns,
        .column_step = part.column_step,
    };
    ek_screen(&table, has_objectness ? least->objectness : least->class_value, passes);
}

static void offer_level(ek_decoder *decoder, const ek_level *level, int32_t first_index, const thresholds *least) {
    ek_site site = {.head = decoder->model->decoding->head, .results = decoder->results, .level = level};
    int cells = level->rows * level->columns;
    if (site.head->has_count) {
        cells = (int)ek_clamp(rintf(ek_value(&site.results[site.head->count_output], 0)), 0, (float)cells);
    }
    for (site.anchor = 0; site.anchor < level->anchor_count; site.anchor++) {
        for (int first_cell = 0; first_cell < cells; first_cell += EK_SCREENED_ROWS) {
            int count = ek_fewer(EK_SCREENED_ROWS, cells - first_cell);
            bool passes[EK_SCREENED_ROWS];
            site.cell = first_cell;
            screen_cells(&site, count, least, passes);
            for (int at = 0; at < count; at++) {
                if (!passes[at]) continue;
                site.cell = first_cell + at;
                offer_site(decoder, &site, first_index + site.cell * level->anchor_count + site.anchor, least);
            }
        }
    }
}

void ek_offer_objects(ek_decoder *decoder, float min_score) {
    const ek_head *head = decoder->model->decoding->head;
    thresholds least = thresholds_for(head, min_score);
    int32_t first_index = 0;
    for (const ek_level *level = head->levels; level < head->levels + head->level_count; level++) {
        offer_level(decoder, level, first_index, &least);
        first_index += level->rows * level->columns * level->anchor_count;
    }
}
