/* Our own declarations of the part of Rockchip's C interface that is used. They are not Rockchip's header. */
#include <stdint.h>

typedef uintptr_t rknn_context;
typedef enum {
    RKNN_QUERY_IN_OUT_NUM, RKNN_QUERY_INPUT_ATTR, RKNN_QUERY_OUTPUT_ATTR, RKNN_QUERY_PERF_DETAIL,
    RKNN_QUERY_SDK_VERSION = 5, RKNN_QUERY_NATIVE_INPUT_ATTR = 8, RKNN_QUERY_NATIVE_OUTPUT_ATTR
} rknn_query_cmd;
typedef enum {
    RKNN_TENSOR_FLOAT32, RKNN_TENSOR_FLOAT16, RKNN_TENSOR_INT8, RKNN_TENSOR_UINT8, RKNN_TENSOR_INT16
} rknn_tensor_type;
typedef enum { RKNN_TENSOR_NCHW, RKNN_TENSOR_NHWC, RKNN_TENSOR_NC1HWC2, RKNN_TENSOR_UNDEFINED } rknn_tensor_format;

typedef struct {
    uint32_t index, n_dims, dims[16];
    char name[256];
    uint32_t n_elems, size;
    rknn_tensor_format fmt;
    rknn_tensor_type type;
    int qnt_type;
    int8_t fl;
    int32_t zp;
    float scale;
    uint32_t w_stride, size_with_stride;
    uint8_t pass_through;
    uint32_t h_stride;
} rknn_tensor_attr;
typedef struct { uint32_t n_input, n_output; } rknn_input_output_num;
typedef struct { void *virt_addr; } rknn_tensor_mem;
typedef struct {
    uint32_t index; void *buf; uint32_t size; uint8_t pass_through; rknn_tensor_type type; rknn_tensor_format fmt;
} rknn_input;
typedef struct { uint8_t want_float, is_prealloc; uint32_t index; void *buf; uint32_t size; } rknn_output;
typedef struct { char *perf_data; uint64_t data_len; } rknn_perf_detail;
#define RKNN_FLAG_COLLECT_PERF_MASK 8

int rknn_init(rknn_context *, void *, uint32_t, uint32_t, void *);
int rknn_destroy(rknn_context);
int rknn_query(rknn_context, rknn_query_cmd, void *, uint32_t);
int rknn_run(rknn_context, void *);
int rknn_inputs_set(rknn_context, uint32_t, rknn_input[]);
int rknn_outputs_get(rknn_context, uint32_t, rknn_output[], void *);
int rknn_outputs_release(rknn_context, uint32_t, rknn_output[]);
rknn_tensor_mem *rknn_create_mem(rknn_context, uint32_t);
int rknn_destroy_mem(rknn_context, rknn_tensor_mem *);
int rknn_set_io_mem(rknn_context, rknn_tensor_mem *, rknn_tensor_attr *);
