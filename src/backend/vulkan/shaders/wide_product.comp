#version 460
#extension GL_GOOGLE_include_directive : require
#include "common.glsl"
#include "wide_product.glsl"
