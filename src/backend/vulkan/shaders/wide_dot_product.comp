#version 460
#extension GL_GOOGLE_include_directive : require
#include "common.glsl"

#define INTEGER_DOT
#include "wide_product.glsl"
