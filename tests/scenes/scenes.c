/* Usage: scenes.exe NAME. Draws one scene, and presents it once. scripts/record-scenes runs this. */

#define COBJMACROS
#include <d3d11.h>
#include <d3dcompiler.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define SIDE 128
#define OK(call) (SUCCEEDED(call) ? (void)0 : (printf("line %d: %s failed\n", __LINE__, #call), exit(1)))
#define RESOURCE(object) ((ID3D11Resource *)(object))
#define FORMAT DXGI_FORMAT_R8G8B8A8_UNORM

static const char HLSL[] =
    "cbuffer Shape : register(b0) { float4 place; float4 tint; };\n"
    "Texture2DArray layers : register(t0);\n"
    "SamplerState filter : register(s0);\n"
    "RWTexture2D<float4> image : register(u0);\n"
    "struct Vertex { float4 position : SV_Position; float4 colour : COLOR; float2 uv : TEXCOORD; };\n"
    /* A square, turned a little. place is its centre, its depth and half of its side. */
    "Vertex square(uint index, float4 place, float4 tint) {\n"
    "    Vertex v;\n"
    "    v.uv = float2(index & 1, index >> 1);\n"
    "    float2 corner = (v.uv * float2(2, -2) + float2(-1, 1)) * place.w;\n"
    "    v.position = float4(place.xy + corner + corner.yx * float2(0.25, -0.25), place.z + corner.x / 4, 1);\n"
    "    v.colour = tint * float4(0.5 + v.uv / 2, 1, 1);\n"
    "    return v;\n"
    "}\n"
    "Vertex one(uint index : SV_VertexID) { return square(index, place, tint); }\n"
    "Vertex many(uint index : SV_VertexID, float4 p : PLACE, float4 t : TINT) { return square(index, p, t); }\n"
    "float4 plain(Vertex v) : SV_Target { return v.colour; }\n"
    "float4 textured(Vertex v) : SV_Target { return layers.Sample(filter, float3(v.uv * 1.5, tint.x)); }\n"
    "void both(Vertex v, out float4 a : SV_Target0, out float4 b : SV_Target1) { a = v.colour; b = v.colour.bgra; }\n"
    "[numthreads(8, 8, 1)] void pattern(uint3 id : SV_DispatchThreadID) {\n"
    "    image[id.xy] = float4(id.x * 2, (id.x ^ id.y) * 2, id.x * id.y & 255, 255) / 255;\n"
    "}\n";

struct shape {
    float place[4], tint[4];
};

static ID3D11Device *device;
static ID3D11DeviceContext *context;
static ID3D11Texture2D *back_buffer;
static ID3D11RenderTargetView *target;
static ID3D11Buffer *constants;
static const float BACKGROUND[4] = {0.125f, 0.125f, 0.25f, 1};

static ID3DBlob *compile(const char *entry, const char *profile)
{
    ID3DBlob *code;
    OK(D3DCompile(HLSL, strlen(HLSL), NULL, NULL, NULL, entry, profile, 0, 0, &code, NULL));
    return code;
}
#define BYTES(code) ID3D10Blob_GetBufferPointer(code)
#define SIZE_OF(code) ID3D10Blob_GetBufferSize(code)

static ID3DBlob *use_vertex_shader(const char *entry)
{
    ID3DBlob *code = compile(entry, "vs_5_0");
    ID3D11VertexShader *shader;
    OK(ID3D11Device_CreateVertexShader(device, BYTES(code), SIZE_OF(code), NULL, &shader));
    ID3D11DeviceContext_VSSetShader(context, shader, NULL, 0);
    return code;
}

static void use_pixel_shader(const char *entry)
{
    ID3DBlob *code = compile(entry, "ps_5_0");
    ID3D11PixelShader *shader;
    OK(ID3D11Device_CreatePixelShader(device, BYTES(code), SIZE_OF(code), NULL, &shader));
    ID3D11DeviceContext_PSSetShader(context, shader, NULL, 0);
}

static ID3D11Texture2D *create_texture(DXGI_FORMAT format, UINT samples, UINT bind)
{
    D3D11_TEXTURE2D_DESC desc = {SIDE, SIDE, 1, 1, format, {samples, 0}, D3D11_USAGE_DEFAULT, bind, 0, 0};
    ID3D11Texture2D *texture;
    OK(ID3D11Device_CreateTexture2D(device, &desc, NULL, &texture));
    return texture;
}

static ID3D11RenderTargetView *cleared_view(ID3D11Texture2D *texture)
{
    ID3D11RenderTargetView *view;
    OK(ID3D11Device_CreateRenderTargetView(device, RESOURCE(texture), NULL, &view));
    ID3D11DeviceContext_ClearRenderTargetView(context, view, BACKGROUND);
    return view;
}

/* Each square's constants go through a discarding map. */
static void draw_square(struct shape shape)
{
    D3D11_MAPPED_SUBRESOURCE mapped;
    OK(ID3D11DeviceContext_Map(context, RESOURCE(constants), 0, D3D11_MAP_WRITE_DISCARD, 0, &mapped));
    memcpy(mapped.pData, &shape, sizeof shape);
    ID3D11DeviceContext_Unmap(context, RESOURCE(constants), 0);
    ID3D11DeviceContext_Draw(context, 4, 0);
}

static void draw_three_squares(void)
{
    draw_square((struct shape){{-0.3f, 0.3f, 0.5f, 0.45f}, {1, 0.25f, 0, 0.75f}});
    draw_square((struct shape){{0.25f, 0.1f, 0.55f, 0.45f}, {0, 1, 0.25f, 0.5f}});
    draw_square((struct shape){{-0.1f, -0.3f, 0.5f, 0.45f}, {0.25f, 0.25f, 1, 0.25f}});
}

/* Squares that cut through each other, and a last one that shows only where two of them were drawn. */
static void depth_stencil(void)
{
    ID3D11Texture2D *depth = create_texture(DXGI_FORMAT_D24_UNORM_S8_UINT, 1, D3D11_BIND_DEPTH_STENCIL);
    ID3D11DepthStencilView *view;
    OK(ID3D11Device_CreateDepthStencilView(device, RESOURCE(depth), NULL, &view));
    ID3D11DeviceContext_ClearDepthStencilView(context, view, D3D11_CLEAR_DEPTH | D3D11_CLEAR_STENCIL, 1, 0);
    ID3D11DeviceContext_OMSetRenderTargets(context, 1, &target, view);

    D3D11_DEPTH_STENCILOP_DESC count = {D3D11_STENCIL_OP_KEEP, D3D11_STENCIL_OP_KEEP, D3D11_STENCIL_OP_INCR,
                                        D3D11_COMPARISON_ALWAYS};
    D3D11_DEPTH_STENCIL_DESC desc = {TRUE, D3D11_DEPTH_WRITE_MASK_ALL, D3D11_COMPARISON_LESS, TRUE, 255, 255, count, count};
    ID3D11DepthStencilState *state;
    OK(ID3D11Device_CreateDepthStencilState(device, &desc, &state));
    ID3D11DeviceContext_OMSetDepthStencilState(context, state, 0);
    draw_three_squares();

    desc.DepthEnable = FALSE;
    desc.FrontFace.StencilFunc = D3D11_COMPARISON_EQUAL;
    OK(ID3D11Device_CreateDepthStencilState(device, &desc, &state));
    ID3D11DeviceContext_OMSetDepthStencilState(context, state, 2);
    draw_square((struct shape){{0, 0, 0.5f, 0.3f}, {1, 1, 1, 1}});
}

/* Two targets, one blended by alpha and one added to. The picture has half of each. */
static void blending(void)
{
    ID3D11Texture2D *second = create_texture(FORMAT, 1, D3D11_BIND_RENDER_TARGET);
    ID3D11RenderTargetView *views[] = {target, cleared_view(second)};
    ID3D11DeviceContext_OMSetRenderTargets(context, 2, views, NULL);

    D3D11_BLEND_DESC desc = {.IndependentBlendEnable = TRUE};
    for (int i = 0; i < 2; i++)
        desc.RenderTarget[i] = (D3D11_RENDER_TARGET_BLEND_DESC){
            TRUE, D3D11_BLEND_SRC_ALPHA, i ? D3D11_BLEND_ONE : D3D11_BLEND_INV_SRC_ALPHA, D3D11_BLEND_OP_ADD,
            D3D11_BLEND_ZERO, D3D11_BLEND_ONE, D3D11_BLEND_OP_ADD, D3D11_COLOR_WRITE_ENABLE_ALL};
    ID3D11BlendState *state;
    OK(ID3D11Device_CreateBlendState(device, &desc, &state));
    ID3D11DeviceContext_OMSetBlendState(context, state, NULL, ~0u);
    use_pixel_shader("both");
    draw_three_squares();

    D3D11_BOX half = {0, SIDE / 2, 0, SIDE, SIDE, 1};
    ID3D11DeviceContext_CopySubresourceRegion(context, RESOURCE(back_buffer), 0, 0, SIDE / 2, 0, RESOURCE(second), 0, &half);
}

/* Two layers with generated mipmaps, through four samplers. */
static void textures(void)
{
    enum { SIZE = 16, LEVELS = 5 };
    UINT bind = D3D11_BIND_SHADER_RESOURCE | D3D11_BIND_RENDER_TARGET;
    D3D11_TEXTURE2D_DESC desc = {SIZE, SIZE, LEVELS, 2, FORMAT, {1, 0}, 0, bind, 0, D3D11_RESOURCE_MISC_GENERATE_MIPS};
    ID3D11Texture2D *texture;
    OK(ID3D11Device_CreateTexture2D(device, &desc, NULL, &texture));
    for (UINT layer = 0; layer < 2; layer++) {
        UINT pixels[SIZE][SIZE];
        for (UINT y = 0; y < SIZE; y++)
            for (UINT x = 0; x < SIZE; x++)
                pixels[y][x] = 0xff000000 | x * 16 << 8 * layer | ((x ^ y) & 4 ? 0xc00000 : 0) | y * 16 << 8 * !layer;
        ID3D11DeviceContext_UpdateSubresource(context, RESOURCE(texture), layer * LEVELS, NULL, pixels, 4 * SIZE, 0);
    }
    ID3D11ShaderResourceView *view;
    OK(ID3D11Device_CreateShaderResourceView(device, RESOURCE(texture), NULL, &view));
    ID3D11DeviceContext_GenerateMips(context, view);
    ID3D11DeviceContext_PSSetShaderResources(context, 0, 1, &view);
    use_pixel_shader("textured");

    for (int i = 0; i < 4; i++) {
        D3D11_FILTER filter = i & 1 ? D3D11_FILTER_MIN_MAG_MIP_LINEAR : D3D11_FILTER_MIN_MAG_MIP_POINT;
        D3D11_TEXTURE_ADDRESS_MODE mode = D3D11_TEXTURE_ADDRESS_WRAP + i;
        float first_level = i / 2;
        D3D11_SAMPLER_DESC sampling = {filter, mode, mode, mode, 0, 1, D3D11_COMPARISON_NEVER, {1, 1, 1, 1}, first_level, LEVELS};
        ID3D11SamplerState *sampler;
        OK(ID3D11Device_CreateSamplerState(device, &sampling, &sampler));
        ID3D11DeviceContext_PSSetSamplers(context, 0, 1, &sampler);
        draw_square((struct shape){{i % 2 - 0.5f, 0.5f - i / 2, 0.5f, 0.375f}, {i % 2, 0, 0, 0}});
    }
}

/* A grid from one indexed draw, with a vertex buffer that steps once an instance. */
static void instancing(void)
{
    struct shape shapes[64];
    for (int i = 0; i < 64; i++) {
        float x = i % 8 / 8.0f, y = i / 8 / 8.0f;
        shapes[i] = (struct shape){{2 * x - 0.875f, 2 * y - 0.875f, 0.5f, 0.09375f}, {x, y, 1 - x, 1}};
    }
    WORD indices[] = {0, 1, 2, 2, 1, 3};
    D3D11_BUFFER_DESC shapes_desc = {sizeof shapes, D3D11_USAGE_IMMUTABLE, D3D11_BIND_VERTEX_BUFFER, 0, 0, 0};
    D3D11_BUFFER_DESC indices_desc = {sizeof indices, D3D11_USAGE_IMMUTABLE, D3D11_BIND_INDEX_BUFFER, 0, 0, 0};
    ID3D11Buffer *vertex_buffer, *index_buffer;
    OK(ID3D11Device_CreateBuffer(device, &shapes_desc, &(D3D11_SUBRESOURCE_DATA){.pSysMem = shapes}, &vertex_buffer));
    OK(ID3D11Device_CreateBuffer(device, &indices_desc, &(D3D11_SUBRESOURCE_DATA){.pSysMem = indices}, &index_buffer));

    D3D11_INPUT_ELEMENT_DESC elements[] = {
        {"PLACE", 0, DXGI_FORMAT_R32G32B32A32_FLOAT, 0, 0, D3D11_INPUT_PER_INSTANCE_DATA, 1},
        {"TINT", 0, DXGI_FORMAT_R32G32B32A32_FLOAT, 0, 16, D3D11_INPUT_PER_INSTANCE_DATA, 1},
    };
    ID3DBlob *code = use_vertex_shader("many");
    ID3D11InputLayout *layout;
    OK(ID3D11Device_CreateInputLayout(device, elements, 2, BYTES(code), SIZE_OF(code), &layout));

    UINT stride = sizeof shapes[0], offset = 0;
    ID3D11DeviceContext_IASetInputLayout(context, layout);
    ID3D11DeviceContext_IASetVertexBuffers(context, 0, 1, &vertex_buffer, &stride, &offset);
    ID3D11DeviceContext_IASetIndexBuffer(context, index_buffer, DXGI_FORMAT_R16_UINT, 0);
    ID3D11DeviceContext_IASetPrimitiveTopology(context, D3D11_PRIMITIVE_TOPOLOGY_TRIANGLELIST);
    ID3D11DeviceContext_DrawIndexedInstanced(context, 6, 61, 0, 0, 3);
}

static void compute(void)
{
    ID3D11Texture2D *image = create_texture(FORMAT, 1, D3D11_BIND_UNORDERED_ACCESS);
    ID3D11UnorderedAccessView *view;
    OK(ID3D11Device_CreateUnorderedAccessView(device, RESOURCE(image), NULL, &view));
    ID3DBlob *code = compile("pattern", "cs_5_0");
    ID3D11ComputeShader *shader;
    OK(ID3D11Device_CreateComputeShader(device, BYTES(code), SIZE_OF(code), NULL, &shader));

    ID3D11DeviceContext_CSSetShader(context, shader, NULL, 0);
    ID3D11DeviceContext_CSSetUnorderedAccessViews(context, 0, 1, &view, NULL);
    ID3D11DeviceContext_Dispatch(context, SIDE / 8, SIDE / 8, 1);
    ID3D11DeviceContext_CopyResource(context, RESOURCE(back_buffer), RESOURCE(image));
}

/* Four samples a pixel, within a scissor rectangle. */
static void multisampling(void)
{
    ID3D11Texture2D *samples = create_texture(FORMAT, 4, D3D11_BIND_RENDER_TARGET);
    ID3D11RenderTargetView *view = cleared_view(samples);
    ID3D11DeviceContext_OMSetRenderTargets(context, 1, &view, NULL);

    D3D11_RASTERIZER_DESC desc = {D3D11_FILL_SOLID, D3D11_CULL_BACK, .DepthClipEnable = TRUE, .ScissorEnable = TRUE};
    ID3D11RasterizerState *state;
    OK(ID3D11Device_CreateRasterizerState(device, &desc, &state));
    ID3D11DeviceContext_RSSetState(context, state);
    D3D11_RECT scissor = {20, 8, SIDE - 8, SIDE - 20};
    ID3D11DeviceContext_RSSetScissorRects(context, 1, &scissor);
    draw_three_squares();
    ID3D11DeviceContext_ResolveSubresource(context, RESOURCE(back_buffer), 0, RESOURCE(samples), 0, FORMAT);
}

static const struct {
    const char *name;
    void (*draw)(void);
} SCENES[] = {
    {"blending", blending},     {"compute", compute},             {"depth-stencil", depth_stencil},
    {"instancing", instancing}, {"multisampling", multisampling}, {"textures", textures},
};

/* Leaves the context ready to draw plain squares into the back buffer. */
static IDXGISwapChain *set_up(void)
{
    HWND window = CreateWindowA("static", "", WS_POPUP | WS_VISIBLE, 0, 0, SIDE, SIDE, NULL, NULL, NULL, NULL);
    DXGI_SWAP_CHAIN_DESC desc = {{SIDE, SIDE, .Format = FORMAT}, {1, 0}, DXGI_USAGE_RENDER_TARGET_OUTPUT, 1, window, .Windowed = TRUE};
    IDXGISwapChain *swap_chain;
    OK(D3D11CreateDeviceAndSwapChain(NULL, D3D_DRIVER_TYPE_HARDWARE, NULL, 0, NULL, 0, D3D11_SDK_VERSION, &desc,
                                     &swap_chain, &device, NULL, &context));
    OK(IDXGISwapChain_GetBuffer(swap_chain, 0, &IID_ID3D11Texture2D, (void **)&back_buffer));
    target = cleared_view(back_buffer);
    ID3D11DeviceContext_OMSetRenderTargets(context, 1, &target, NULL);
    D3D11_VIEWPORT viewport = {0, 0, SIDE, SIDE, 0, 1};
    ID3D11DeviceContext_RSSetViewports(context, 1, &viewport);
    ID3D11DeviceContext_IASetPrimitiveTopology(context, D3D11_PRIMITIVE_TOPOLOGY_TRIANGLESTRIP);

    D3D11_BUFFER_DESC buffer = {sizeof(struct shape), D3D11_USAGE_DYNAMIC, D3D11_BIND_CONSTANT_BUFFER, D3D11_CPU_ACCESS_WRITE, 0, 0};
    OK(ID3D11Device_CreateBuffer(device, &buffer, NULL, &constants));
    ID3D11DeviceContext_VSSetConstantBuffers(context, 0, 1, &constants);
    ID3D11DeviceContext_PSSetConstantBuffers(context, 0, 1, &constants);
    use_vertex_shader("one");
    use_pixel_shader("plain");
    return swap_chain;
}

int main(int count, char **arguments)
{
    for (size_t i = 0; i < ARRAYSIZE(SCENES); i++) {
        if (count == 2 && strcmp(arguments[1], SCENES[i].name) == 0) {
            IDXGISwapChain *swap_chain = set_up();
            SCENES[i].draw();
            OK(IDXGISwapChain_Present(swap_chain, 0, 0));
            return 0;
        }
    }
    printf("name one scene\n");
    return 2;
}
