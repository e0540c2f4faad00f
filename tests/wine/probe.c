// Does one of the things that scripts/wine must cope with. check-runner says which.

#define COBJMACROS
#include <assert.h>
#include <d3d11.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// Presents black, then (1, 0.5, 0.25), then draws white without presenting it.
static int present(DXGI_FORMAT format, UINT samples) {
    static const float COLORS[][4] = {{0, 0, 0, 1}, {1, 0.502f, 0.251f, 1}, {1, 1, 1, 1}};
    DXGI_SWAP_CHAIN_DESC desc = {
        .BufferDesc = {.Width = 50, .Height = 30, .Format = format},
        .SampleDesc.Count = samples,
        .BufferUsage = DXGI_USAGE_RENDER_TARGET_OUTPUT,
        .BufferCount = 1,
        .OutputWindow = CreateWindowA("Static", "", WS_POPUP | WS_VISIBLE, 0, 0, 50, 30, NULL, NULL, NULL, NULL),
        .Windowed = TRUE,
    };
    IDXGISwapChain *swap_chain;
    ID3D11Device *device;
    ID3D11DeviceContext *context;
    ID3D11Resource *buffer;
    ID3D11RenderTargetView *view;
    if (FAILED(D3D11CreateDeviceAndSwapChain(NULL, D3D_DRIVER_TYPE_HARDWARE, NULL, 0, NULL, 0, D3D11_SDK_VERSION, &desc,
                                             &swap_chain, &device, NULL, &context)) ||
        FAILED(IDXGISwapChain_GetBuffer(swap_chain, 0, &IID_ID3D11Resource, (void **)&buffer)) ||
        FAILED(ID3D11Device_CreateRenderTargetView(device, buffer, NULL, &view)))
        return 1;
    for (int frame = 0; frame < 3; frame++) {
        ID3D11DeviceContext_ClearRenderTargetView(context, view, COLORS[frame]);
        if (FAILED(IDXGISwapChain_Present(swap_chain, 0, frame == 2 ? DXGI_PRESENT_TEST : 0)))
            return 1;
    }
    return 0;
}

int main(int count, char **words) {
    const char *action = words[1];
    if (!strcmp(action, "present"))
        return present(atoi(words[2]), atoi(words[3]));
    if (!strcmp(action, "echo")) {
        char line[80];
        printf("%s|%s", words[2], fgets(line, sizeof line, stdin));
        return 7;
    }
    if (!strcmp(action, "crash"))
        *(volatile int *)NULL = 0;
    if (!strcmp(action, "assert"))
        assert(count == 0);
    if (!strcmp(action, "hang")) {
        puts("hanging");
        fflush(stdout);
        Sleep(INFINITE);
    }
    return 0;
}
