/* A backend from a user's YAML file; docs/adapt.md gives the keys. */
#pragma once

#include "adapt/backend.h"
#include "formats/yaml/document.h"

/* NULL on failure. */
const Backend *backend_read(const Yaml *root, const Vocabulary *vocabulary, Arena *arena,
                            Error *error);
