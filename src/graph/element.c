#include "graph/element.h"

#include "base/list.h"
#include "base/text.h"

static const struct {
    const char *name;
    int bits;
    unsigned classes;
} elements[ELEMENT_TYPE_COUNT] = {
    [ELEMENT_UNKNOWN] = {"undefined", 0, 0},
    [ELEMENT_FLOAT] = {"float", 32, CLASS_REAL},
    [ELEMENT_UINT8] = {"uint8", 8, CLASS_UNSIGNED},
    [ELEMENT_INT8] = {"int8", 8, CLASS_SIGNED},
    [ELEMENT_UINT16] = {"uint16", 16, CLASS_UNSIGNED},
    [ELEMENT_INT16] = {"int16", 16, CLASS_SIGNED},
    [ELEMENT_INT32] = {"int32", 32, CLASS_SIGNED},
    [ELEMENT_INT64] = {"int64", 64, CLASS_SIGNED},
    [ELEMENT_STRING] = {"string", 8 * sizeof(Bytes), CLASS_STRING},
    [ELEMENT_BOOL] = {"bool", 8, CLASS_BOOL},
    [ELEMENT_FLOAT16] = {"float16", 16, CLASS_REAL},
    [ELEMENT_DOUBLE] = {"double", 64, CLASS_REAL},
    [ELEMENT_UINT32] = {"uint32", 32, CLASS_UNSIGNED},
    [ELEMENT_UINT64] = {"uint64", 64, CLASS_UNSIGNED},
    [ELEMENT_COMPLEX64] = {"complex64", 64, CLASS_COMPLEX},
    [ELEMENT_COMPLEX128] = {"complex128", 128, CLASS_COMPLEX},
    [ELEMENT_BFLOAT16] = {"bfloat16", 16, CLASS_REAL},
    [ELEMENT_FLOAT8E4M3FN] = {"float8e4m3fn", 8, CLASS_REAL},
    [ELEMENT_FLOAT8E4M3FNUZ] = {"float8e4m3fnuz", 8, CLASS_REAL},
    [ELEMENT_FLOAT8E5M2] = {"float8e5m2", 8, CLASS_REAL},
    [ELEMENT_FLOAT8E5M2FNUZ] = {"float8e5m2fnuz", 8, CLASS_REAL},
    [ELEMENT_UINT4] = {"uint4", 4, CLASS_UNSIGNED},
    [ELEMENT_INT4] = {"int4", 4, CLASS_SIGNED},
    [ELEMENT_FLOAT4E2M1] = {"float4e2m1", 4, CLASS_REAL},
    [ELEMENT_FLOAT8E8M0] = {"float8e8m0", 8, CLASS_REAL},
    [ELEMENT_UINT2] = {"uint2", 2, CLASS_UNSIGNED},
    [ELEMENT_INT2] = {"int2", 2, CLASS_SIGNED},
    [ELEMENT_FLOAT6E2M3] = {"float6e2m3", 6, CLASS_REAL},
    [ELEMENT_FLOAT6E3M2] = {"float6e3m2", 6, CLASS_REAL},
};

ElementType element_from_number(long long number) {
    return number > 0 && number < ELEMENT_TYPE_COUNT ? (ElementType)number : ELEMENT_UNKNOWN;
}

ElementType element_from_name(const char *name) {
    for (int type = 0; type < ELEMENT_TYPE_COUNT; type++)
        if (string_equal(elements[type].name, name))
            return type;
    return ELEMENT_UNKNOWN;
}

const char *element_name(ElementType type) {
    return elements[type].name;
}

int element_bits(ElementType type) {
    return elements[type].bits;
}

bool element_is(ElementType type, unsigned classes) {
    return elements[type].classes & classes;
}

int element_first_opset(ElementType type) {
    /* Later types have higher numbers. */
    static const struct {
        ElementType first;
        int opset;
    } additions[] = {
        {ELEMENT_FLOAT6E2M3, 28}, {ELEMENT_UINT2, 25}, {ELEMENT_FLOAT8E8M0, 24},
        {ELEMENT_FLOAT4E2M1, 23}, {ELEMENT_UINT4, 21}, {ELEMENT_FLOAT8E4M3FN, 19},
        {ELEMENT_BFLOAT16, 13},
    };
    for (int i = 0; i < COUNT_OF(additions); i++)
        if (type >= additions[i].first)
            return additions[i].opset;
    return 1;
}
