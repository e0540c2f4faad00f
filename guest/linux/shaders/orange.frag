#version 310 es

layout(location = 0) out mediump vec4 colour;

void main() {
    colour = vec4(1.0, 0.4, 0.0, 1.0);
}
