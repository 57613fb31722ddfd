#include "formats/onnx/types.h"

#include "base/text.h"

static bool is_constant(const DimensionProto *dimension) {
    return dimension->dim_value.present && dimension->dim_value.value >= 0;
}

static const char *symbol_of(const DimensionProto *dimension) {
    const char *name = wire_string(dimension->dim_param);
    bool is_anonymous = !name[0] || string_equal(name, "?") || string_equal(name, "-1");
    return is_anonymous ? NULL : name;
}

static Dim dim_from_proto(const DimensionProto *dimension, Symbols *symbols) {
    if (is_constant(dimension))
        return dim_of(dimension->dim_value.value);
    return symbol_of(dimension) ? dim_symbol(symbols, symbol_of(dimension))
                                : dim_fresh_size(symbols);
}

static Type tensor_type_from_proto(const TensorTypeProto *proto, Symbols *symbols) {
    ElementType element = element_from_number(proto->elem_type.value);
    if (!proto->shape || proto->shape->dim.count > MAX_RANK)
        return type_tensor(element, NULL);
    Shape shape = {0};
    LIST_EACH (dimension, &proto->shape->dim)
        shape_append(&shape, dim_from_proto(*dimension, symbols));
    return type_tensor(element, &shape);
}

Type type_from_proto(const TypeProto *proto, Model *model) {
    if (!proto)
        return type_unknown();
    if (proto->tensor_type)
        return tensor_type_from_proto(proto->tensor_type, model->symbols);
    if (proto->map_type) {
        Type item = type_from_proto(proto->map_type->value_type, model);
        Type map = type_holding(CONTAINER_MAP, item, model->arena);
        map.element = element_from_number(proto->map_type->key_type.value);
        return map;
    }
    const HolderTypeProto *holder =
        proto->sequence_type ? proto->sequence_type : proto->optional_type;
    if (!holder)
        return type_unknown();
    return type_holding(proto->sequence_type ? CONTAINER_SEQUENCE : CONTAINER_OPTIONAL,
                        type_from_proto(holder->elem_type, model), model->arena);
}

static Trust dim_trust(Dim dim, const DimensionProto *declared) {
    if (is_constant(declared))
        return dim_is(dim, declared->dim_value.value) ? TRUST_ALL : TRUST_NONE;
    bool same_name = string_equal(wire_string(dim_name(dim)), wire_string(symbol_of(declared)));
    return !dim_is_constant(dim) && same_name ? TRUST_ALL : TRUST_CONSTANTS;
}

Trust type_trust(const Type *type, const TypeProto *declared) {
    if (type->container != CONTAINER_TENSOR || type->shape.rank == RANK_UNKNOWN)
        return TRUST_ALL;
    const ShapeProto *shape =
        declared && declared->tensor_type ? declared->tensor_type->shape : NULL;
    if (!shape)
        return TRUST_CONSTANTS;
    Trust trust = shape->dim.count == type->shape.rank ? TRUST_ALL : TRUST_NONE;
    for (int axis = 0; trust != TRUST_NONE && axis < type->shape.rank; axis++) {
        Trust of_axis = dim_trust(type->shape.dims[axis], shape->dim.items[axis]);
        trust = of_axis > trust ? of_axis : trust;
    }
    return trust;
}

/* `dim` is NULL where inference knows nothing. */
static DimensionProto *dimension_to_proto(const Dim *dim, const DimensionProto *declared,
                                          Trust trust, Arena *arena) {
    DimensionProto *proto = PROTO_COPY(arena, DimensionProto, declared);
    bool constant = dim && dim_is_constant(*dim);
    const char *name = dim ? dim_name(*dim) : NULL;
    bool replace = is_constant(proto) ? constant || trust == TRUST_NONE
                                      : (constant || name) && trust != TRUST_ALL;
    if (replace) {
        proto->dim_value = constant ? wire_integer(dim->constant) : (WireInteger){0};
        proto->dim_param = name;
    }
    return proto;
}

static ShapeProto *shape_to_proto(const Shape *shape, const ShapeProto *declared, Trust trust,
                                  Arena *arena) {
    bool is_ranked = shape->rank != RANK_UNKNOWN;
    if (!declared && (!is_ranked || trust == TRUST_ALL))
        return NULL;
    int rank = is_ranked ? shape->rank : declared->dim.count;
    bool fits = declared && declared->dim.count == rank;
    ShapeProto *proto = ARENA_NEW(arena, ShapeProto);
    for (int axis = 0; axis < rank; axis++)
        LIST_PUSH(arena, &proto->dim,
                  dimension_to_proto(is_ranked ? &shape->dims[axis] : NULL,
                                     fits ? declared->dim.items[axis] : NULL,
                                     fits ? trust : TRUST_NONE, arena));
    return proto;
}

static TensorTypeProto *tensor_type_to_proto(const Type *type, const TensorTypeProto *declared,
                                             Trust trust, Arena *arena) {
    TensorTypeProto *proto = PROTO_COPY(arena, TensorTypeProto, declared);
    if (type->element)
        proto->elem_type = wire_integer(type->element);
    proto->shape = shape_to_proto(&type->shape, proto->shape, trust, arena);
    return proto;
}

static HolderTypeProto *holder_to_proto(const Type *item, const HolderTypeProto *declared,
                                        Trust trust, Arena *arena) {
    HolderTypeProto *proto = PROTO_COPY(arena, HolderTypeProto, declared);
    proto->elem_type = type_to_proto(item, proto->elem_type, trust, arena);
    return proto;
}

TypeProto *type_to_proto(const Type *type, const TypeProto *declared, Trust trust, Arena *arena) {
    Type unranked = type_tensor(ELEMENT_UNKNOWN, NULL);
    if (!type || type->container == CONTAINER_UNKNOWN) {
        if (!declared || !declared->tensor_type)
            return (TypeProto *)declared;
        type = &unranked;
    }
    if (!declared && type->container == CONTAINER_TENSOR && !type->element)
        return NULL;
    if (declared && (declared->sparse_tensor_type || declared->opaque_type))
        return (TypeProto *)declared;
    const TypeProto *old = declared ? declared : &(const TypeProto){0};
    TypeProto proto = {.unknown = old->unknown};
    trust = declared ? trust : TRUST_NONE;
    if (type->container == CONTAINER_OPTIONAL || old->optional_type) {
        const Type *item = type->container == CONTAINER_OPTIONAL ? type->item : type;
        proto.optional_type = holder_to_proto(item, old->optional_type, trust, arena);
    } else if (type->container == CONTAINER_SEQUENCE) {
        proto.sequence_type = holder_to_proto(type->item, old->sequence_type, trust, arena);
    } else if (type->container == CONTAINER_MAP) {
        MapTypeProto *map = proto.map_type = PROTO_COPY(arena, MapTypeProto, old->map_type);
        map->key_type = wire_integer(type->element);
        map->value_type = type_to_proto(type->item, map->value_type, trust, arena);
    } else {
        proto.tensor_type = tensor_type_to_proto(type, old->tensor_type, trust, arena);
    }
    return ARENA_COPY(arena, TypeProto, &proto, 1);
}
