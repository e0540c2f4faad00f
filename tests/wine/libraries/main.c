/* Runs the tests that are named, or all of them. The first failed check ends the program. */

/* MinGW's library of IIDs lacks the newer ones. */
#define INITGUID
#include "check.h"
#include <string.h>

static const struct {
    const char *name;
    void (*run)(void);
} tests[] = {
    {"objects", test_objects}, {"maps", test_maps},       {"fences", test_fences},
    {"threads", test_threads}, {"sharing", test_sharing}, {"swap-chains", test_swap_chains},
};

void check_equal(UINT64 left, UINT64 right, const char *text, const char *file, int line)
{
    if (left != right) {
        printf("%s:%d: %s is %#llx, not %#llx\n", file, line, text, left, right);
        exit(1);
    }
}

struct gpu open_gpu(void)
{
    struct gpu gpu;
    ID3D11Device *device;
    ID3D11DeviceContext *context;
    OK(D3D11CreateDevice(NULL, D3D_DRIVER_TYPE_HARDWARE, NULL, 0, NULL, 0, D3D11_SDK_VERSION, &device, NULL, &context));
    QUERY(device, ID3D11Device5, &gpu.device);
    QUERY(context, ID3D11DeviceContext4, &gpu.context);
    RELEASE(device);
    RELEASE(context);
    return gpu;
}

void close_gpu(struct gpu gpu)
{
    CHECK_EQ(RELEASE(gpu.context), 0);
    CHECK_EQ(RELEASE(gpu.device), 0);
}

ID3D11Texture2D *create_target(struct gpu gpu, UINT side, UINT misc_flags)
{
    UINT bind = D3D11_BIND_RENDER_TARGET | D3D11_BIND_SHADER_RESOURCE;
    D3D11_TEXTURE2D_DESC desc = {side, side, 1, 1, DXGI_FORMAT_R8G8B8A8_UNORM, {1, 0}, 0, bind, 0, misc_flags};
    ID3D11Texture2D *texture;
    OK(ID3D11Device5_CreateTexture2D(gpu.device, &desc, NULL, &texture));
    return texture;
}

void clear(struct gpu gpu, ID3D11Texture2D *texture, UINT colour)
{
    float channels[4];
    ID3D11RenderTargetView *view;
    for (int i = 0; i < 4; i++)
        channels[i] = (colour >> 8 * i & 0xff) / 255.0f;
    OK(ID3D11Device5_CreateRenderTargetView(gpu.device, RESOURCE(texture), NULL, &view));
    ID3D11DeviceContext4_ClearRenderTargetView(gpu.context, view, channels);
    RELEASE(view);
}

/* Copies the box to a staging resource of its size, which it releases, and returns the first word. */
static UINT read_through(struct gpu gpu, ID3D11Resource *staging, ID3D11Resource *source, D3D11_BOX box)
{
    D3D11_MAPPED_SUBRESOURCE mapped;
    ID3D11DeviceContext4_CopySubresourceRegion(gpu.context, staging, 0, 0, 0, 0, source, 0, &box);
    OK(ID3D11DeviceContext4_Map(gpu.context, staging, 0, D3D11_MAP_READ, 0, &mapped));
    UINT word = *(UINT *)mapped.pData;
    ID3D11DeviceContext4_Unmap(gpu.context, staging, 0);
    RELEASE(staging);
    return word;
}

UINT read_pixel(struct gpu gpu, ID3D11Texture2D *texture, UINT x, UINT y)
{
    D3D11_TEXTURE2D_DESC desc = {1, 1, 1, 1, DXGI_FORMAT_R8G8B8A8_UNORM, {1, 0}, D3D11_USAGE_STAGING, 0,
                                 D3D11_CPU_ACCESS_READ, 0};
    ID3D11Texture2D *staging;
    OK(ID3D11Device5_CreateTexture2D(gpu.device, &desc, NULL, &staging));
    return read_through(gpu, RESOURCE(staging), RESOURCE(texture), (D3D11_BOX){x, y, 0, x + 1, y + 1, 1});
}

UINT read_word(struct gpu gpu, ID3D11Buffer *buffer, UINT index)
{
    D3D11_BUFFER_DESC desc = {4, D3D11_USAGE_STAGING, 0, D3D11_CPU_ACCESS_READ, 0, 0};
    ID3D11Buffer *staging;
    OK(ID3D11Device5_CreateBuffer(gpu.device, &desc, NULL, &staging));
    return read_through(gpu, RESOURCE(staging), RESOURCE(buffer), (D3D11_BOX){4 * index, 0, 0, 4 * index + 4, 1, 1});
}

int main(int count, char **words)
{
    int ran = 0;
    if (count == 3 && !strcmp(words[1], "--sharing-child")) {
        run_sharing_child(words[2]);
        return 0;
    }
    for (size_t i = 0; i < ARRAYSIZE(tests); i++) {
        BOOL is_chosen = count == 1;
        for (int word = 1; word < count; word++)
            is_chosen |= !strcmp(words[word], tests[i].name);
        if (is_chosen) {
            tests[i].run();
            printf("%s: ok\n", tests[i].name);
            fflush(stdout);
            ran++;
        }
    }
    CHECK(ran >= count - 1);
    return 0;
}
