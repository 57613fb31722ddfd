/* Element types, numbered as ONNX numbers them. */
#pragma once

#include <stdbool.h>

typedef enum ElementType {
    ELEMENT_UNKNOWN,
    ELEMENT_FLOAT,
    ELEMENT_UINT8,
    ELEMENT_INT8,
    ELEMENT_UINT16,
    ELEMENT_INT16,
    ELEMENT_INT32,
    ELEMENT_INT64,
    ELEMENT_STRING,
    ELEMENT_BOOL,
    ELEMENT_FLOAT16,
    ELEMENT_DOUBLE,
    ELEMENT_UINT32,
    ELEMENT_UINT64,
    ELEMENT_COMPLEX64,
    ELEMENT_COMPLEX128,
    ELEMENT_BFLOAT16,
    ELEMENT_FLOAT8E4M3FN,
    ELEMENT_FLOAT8E4M3FNUZ,
    ELEMENT_FLOAT8E5M2,
    ELEMENT_FLOAT8E5M2FNUZ,
    ELEMENT_UINT4,
    ELEMENT_INT4,
    ELEMENT_FLOAT4E2M1,
    ELEMENT_FLOAT8E8M0,
    ELEMENT_UINT2,
    ELEMENT_INT2,
    ELEMENT_FLOAT6E2M3,
    ELEMENT_FLOAT6E3M2,
    ELEMENT_TYPE_COUNT,
} ElementType;

/* Bits, so that a set of classes is their union. */
typedef enum ElementClass {
    CLASS_REAL = 1,
    CLASS_SIGNED = 2,
    CLASS_UNSIGNED = 4,
    CLASS_BOOL = 8,
    CLASS_STRING = 16,
    CLASS_COMPLEX = 32,
    CLASS_INTEGER = CLASS_SIGNED | CLASS_UNSIGNED,
    CLASS_NUMBER = CLASS_REAL | CLASS_INTEGER,
    CLASS_ANY = CLASS_NUMBER | CLASS_BOOL | CLASS_STRING | CLASS_COMPLEX,
} ElementClass;

/* The type with this number in a file or attribute, or ELEMENT_UNKNOWN. */
ElementType element_from_number(long long number);

/* Names are those of ONNX's textual syntax, such as "float" and "int64". */
ElementType element_from_name(const char *name);
const char *element_name(ElementType type);

int element_bits(ElementType type);
bool element_is(ElementType type, unsigned classes);

/* The first opset of the default domain in which any operator takes the type. */
int element_first_opset(ElementType type);
