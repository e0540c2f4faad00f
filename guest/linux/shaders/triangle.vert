#version 310 es

#ifdef VULKAN
#define gl_VertexID gl_VertexIndex
#endif

// The half of the target that holds its first pixel.
void main() {
    gl_Position = vec4(gl_VertexID == 1 ? 1.0 : -1.0, gl_VertexID == 2 ? 1.0 : -1.0, 0.0, 1.0);
}
