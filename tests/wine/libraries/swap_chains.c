/* Frames, as they arrive in a window. */

#include "check.h"

#define SIDE 64

struct chain {
    struct gpu gpu;
    HWND window;
    IDXGISwapChain2 *swap_chain;
};

static struct chain open_chain(DXGI_SWAP_CHAIN_DESC1 desc)
{
    struct chain chain = {.gpu = open_gpu()};
    IDXGIFactory2 *factory;
    IDXGISwapChain1 *swap_chain;
    WNDCLASSA class = {.lpfnWndProc = DefWindowProcA, .lpszClassName = "despina"};
    RegisterClassA(&class);
    chain.window = CreateWindowA("despina", "", WS_POPUP | WS_VISIBLE, 10, 10, SIDE, SIDE, NULL, NULL, NULL, NULL);
    desc.BufferUsage = DXGI_USAGE_RENDER_TARGET_OUTPUT;
    OK(CreateDXGIFactory1(&IID_IDXGIFactory2, (void **)&factory));
    OK(IDXGIFactory2_CreateSwapChainForHwnd(factory, (IUnknown *)chain.gpu.device, chain.window, &desc, NULL, NULL,
                                            &swap_chain));
    QUERY(swap_chain, IDXGISwapChain2, &chain.swap_chain);
    RELEASE(swap_chain);
    RELEASE(factory);
    return chain;
}

static void close_chain(struct chain chain)
{
    CHECK_EQ(RELEASE(chain.swap_chain), 0);
    close_gpu(chain.gpu);
    DestroyWindow(chain.window);
}

static void present(struct chain chain, UINT colour)
{
    ID3D11Texture2D *buffer;
    OK(IDXGISwapChain2_GetBuffer(chain.swap_chain, 0, &IID_ID3D11Texture2D, (void **)&buffer));
    clear(chain.gpu, buffer, colour);
    RELEASE(buffer);
    OK(IDXGISwapChain2_Present(chain.swap_chain, 0, 0));
}

/* Frames are drawn by another thread, so this waits for the colour, and returns the last that it saw. */
static UINT await_colour(struct chain chain, int x, int y, UINT colour)
{
    UINT seen = 0;
    for (DWORD start = GetTickCount(); seen != colour && GetTickCount() - start < LONG_WAIT; Sleep(5)) {
        HDC dc = GetDC(chain.window);
        seen = GetPixel(dc, x, y) | 0xff000000;
        ReleaseDC(chain.window, dc);
    }
    return seen;
}

#define CHECK_SHOWN(chain, x, y, colour) CHECK_EQ(await_colour(chain, x, y, colour), colour)

static void each_format_shows_its_colours(void)
{
    /* The last two hold linear light, of which 0x37 is sRGB's 0x80. */
    const struct {
        DXGI_FORMAT format;
        UINT samples, cleared;
    } cases[] = {
        {DXGI_FORMAT_R8G8B8A8_UNORM, 1, 0xff0080ff},      {DXGI_FORMAT_B8G8R8A8_UNORM, 1, 0xff0080ff},
        {DXGI_FORMAT_B8G8R8A8_UNORM, 4, 0xff0080ff},      {DXGI_FORMAT_R10G10B10A2_UNORM, 1, 0xff0080ff},
        {DXGI_FORMAT_B8G8R8X8_UNORM, 1, 0xff0080ff},
        {DXGI_FORMAT_R8G8B8A8_UNORM_SRGB, 1, 0xff0037ff}, {DXGI_FORMAT_R16G16B16A16_FLOAT, 1, 0xff0037ff},
    };
    for (size_t i = 0; i < ARRAYSIZE(cases); i++) {
        struct chain chain = open_chain(
            (DXGI_SWAP_CHAIN_DESC1){.Format = cases[i].format, .SampleDesc = {cases[i].samples, 0}, .BufferCount = 1});
        present(chain, cases[i].cleared);
        CHECK_SHOWN(chain, SIDE - 1, SIDE - 1, 0xff0080ff);
        close_chain(chain);
    }
}

static const DXGI_SWAP_CHAIN_DESC1 FLIPPING = {.Format = DXGI_FORMAT_R8G8B8A8_UNORM,
                                               .SampleDesc = {1, 0},
                                               .BufferCount = 2,
                                               .SwapEffect = DXGI_SWAP_EFFECT_FLIP_SEQUENTIAL};

/* Makes the top left quarter green. */
static void present_quarter(struct chain chain, UINT side)
{
    ID3D11Texture2D *buffer, *green = create_target(chain.gpu, side / 2, 0);
    OK(IDXGISwapChain2_GetBuffer(chain.swap_chain, 0, &IID_ID3D11Texture2D, (void **)&buffer));
    clear(chain.gpu, buffer, BLUE);
    clear(chain.gpu, green, GREEN);
    ID3D11DeviceContext4_CopySubresourceRegion(chain.gpu.context, RESOURCE(buffer), 0, 0, 0, 0, RESOURCE(green), 0, NULL);
    RELEASE(green);
    RELEASE(buffer);
    OK(IDXGISwapChain2_Present(chain.swap_chain, 1, 0));
}

static void frames_follow_the_window(void)
{
    struct chain chain = open_chain(FLIPPING);
    DXGI_MODE_DESC larger = {.Width = 2 * SIDE, .Height = 2 * SIDE};
    DXGI_SWAP_CHAIN_DESC1 desc;

    /* Until the buffers are resized, they are stretched. */
    OK(IDXGISwapChain2_ResizeTarget(chain.swap_chain, &larger));
    present_quarter(chain, SIDE);
    CHECK_SHOWN(chain, SIDE - 1, SIDE - 1, GREEN);
    CHECK_SHOWN(chain, SIDE, SIDE - 1, BLUE);
    CHECK_SHOWN(chain, SIDE - 1, SIDE, BLUE);

    OK(IDXGISwapChain2_ResizeBuffers(chain.swap_chain, 0, 0, 0, DXGI_FORMAT_UNKNOWN, 0));
    OK(IDXGISwapChain2_GetDesc1(chain.swap_chain, &desc));
    CHECK(desc.Width == 2 * SIDE && desc.Height == 2 * SIDE && desc.BufferCount == 2);
    present(chain, RED);
    CHECK_SHOWN(chain, 2 * SIDE - 1, 2 * SIDE - 1, RED);

    /* Only the source is shown. */
    OK(IDXGISwapChain2_SetSourceSize(chain.swap_chain, SIDE, SIDE));
    present_quarter(chain, 2 * SIDE);
    CHECK_SHOWN(chain, 2 * SIDE - 1, 2 * SIDE - 1, GREEN);
    close_chain(chain);
}

static void full_screen_comes_and_goes(void)
{
    struct chain chain = open_chain(FLIPPING);
    RECT client;
    OK(IDXGISwapChain2_SetFullscreenState(chain.swap_chain, TRUE, NULL));
    present(chain, BLUE);
    CHECK_SHOWN(chain, GetSystemMetrics(SM_CXSCREEN) - 1, GetSystemMetrics(SM_CYSCREEN) - 1, BLUE);
    OK(IDXGISwapChain2_SetFullscreenState(chain.swap_chain, FALSE, NULL));
    GetClientRect(chain.window, &client);
    CHECK_EQ(client.right, SIDE);
    close_chain(chain);
}

static IDXGISwapChain2 *switched_back;
static HRESULT nested_result;

static LRESULT CALLBACK switch_back(HWND window, UINT message, WPARAM wparam, LPARAM lparam)
{
    if (message == WM_SIZE) {
        OK(IDXGISwapChain2_SetFullscreenState(switched_back, TRUE, NULL));
        nested_result = IDXGISwapChain2_SetFullscreenState(switched_back, FALSE, NULL);
    }
    return DefWindowProcA(window, message, wparam, lparam);
}

static void full_screen_leaves_the_window_to_its_program(void)
{
    struct chain chain = open_chain(FLIPPING);
    BOOL is_fullscreen;
    switched_back = chain.swap_chain;
    SetWindowLongPtrA(chain.window, GWLP_WNDPROC, (LONG_PTR)switch_back);
    OK(IDXGISwapChain2_SetFullscreenState(chain.swap_chain, TRUE, NULL));
    SetWindowLongPtrA(chain.window, GWLP_WNDPROC, (LONG_PTR)DefWindowProcA);
    CHECK_EQ(nested_result, DXGI_STATUS_MODE_CHANGE_IN_PROGRESS);
    OK(IDXGISwapChain2_GetFullscreenState(chain.swap_chain, &is_fullscreen, NULL));
    CHECK(is_fullscreen);

    /* It stays hidden, and keeps its new border. */
    ShowWindow(chain.window, SW_HIDE);
    SetWindowLongA(chain.window, GWL_STYLE, WS_POPUP | WS_BORDER);
    OK(IDXGISwapChain2_SetFullscreenState(chain.swap_chain, FALSE, NULL));
    CHECK_EQ(GetWindowLongA(chain.window, GWL_STYLE) & (WS_VISIBLE | WS_BORDER), WS_BORDER);

    DestroyWindow(chain.window);
    present(chain, RED);
    CHECK_EQ(IDXGISwapChain2_SetFullscreenState(chain.swap_chain, TRUE, NULL), DXGI_ERROR_NOT_CURRENTLY_AVAILABLE);
    close_chain(chain);
}

static void a_gamma_ramp_lasts_while_the_screen_is_full(DXGI_FORMAT format)
{
    DXGI_SWAP_CHAIN_DESC1 desc = FLIPPING;
    desc.Format = format;
    struct chain chain = open_chain(desc);
    static DXGI_GAMMA_CONTROL_CAPABILITIES capabilities;
    static DXGI_GAMMA_CONTROL control;
    IDXGIOutput *output;
    OK(IDXGISwapChain2_SetFullscreenState(chain.swap_chain, TRUE, NULL));
    OK(IDXGISwapChain2_GetContainingOutput(chain.swap_chain, &output));
    OK(IDXGIOutput_GetGammaControlCapabilities(output, &capabilities));
    for (UINT i = 0; i < capabilities.NumGammaControlPoints; i++) {
        float level = capabilities.ControlPointPositions[i];
        control.GammaCurve[i] = (DXGI_RGB){level / 5, level, 1 - level};
    }
    OK(IDXGIOutput_SetGammaControl(output, &control));
    RELEASE(output);
    present(chain, 0xff0080ff);
    CHECK_SHOWN(chain, 0, 0, 0xffff8033);
    OK(IDXGISwapChain2_SetFullscreenState(chain.swap_chain, FALSE, NULL));
    present(chain, 0xff0080ff);
    CHECK_SHOWN(chain, 0, 0, 0xff0080ff);
    close_chain(chain);
}

static void the_last_frame_fills_in_what_is_not_dirty(void)
{
    struct chain chain = open_chain(FLIPPING);
    RECT dirty = {0, 0, 8, 8}, scrolled = {16, 0, SIDE, SIDE};
    POINT offset = {16, 0};
    DXGI_PRESENT_PARAMETERS parameters = {1, &dirty, &scrolled, &offset};
    ID3D11Texture2D *buffer;
    present_quarter(chain, SIDE);
    OK(IDXGISwapChain2_GetBuffer(chain.swap_chain, 0, &IID_ID3D11Texture2D, (void **)&buffer));
    clear(chain.gpu, buffer, RED);
    RELEASE(buffer);
    OK(IDXGISwapChain2_Present1(chain.swap_chain, 0, 0, &parameters));
    CHECK_SHOWN(chain, 7, 7, RED);
    CHECK_SHOWN(chain, 8, 8, GREEN);
    CHECK_SHOWN(chain, SIDE / 2 + 15, 0, GREEN);
    CHECK_SHOWN(chain, SIDE / 2 + 16, 0, BLUE);
    close_chain(chain);
}

static void child_windows_are_not_drawn_over(void)
{
    struct chain chain = open_chain(FLIPPING), child = chain;
    SetWindowLongA(chain.window, GWL_STYLE, WS_POPUP | WS_VISIBLE | WS_CLIPCHILDREN);
    child.window = CreateWindowA("despina", "", WS_CHILD | WS_VISIBLE, 0, 0, 8, 8, chain.window, NULL, NULL, NULL);
    HDC dc = GetDC(child.window);
    SetPixel(dc, 1, 1, RGB(0, 255, 0));
    ReleaseDC(child.window, dc);
    present(chain, RED);
    CHECK_SHOWN(chain, SIDE - 1, SIDE - 1, RED);
    CHECK_SHOWN(child, 1, 1, GREEN);
    close_chain(chain);
}

static void a_discarding_chain_describes_itself(void)
{
    DXGI_SWAP_CHAIN_DESC1 desc = FLIPPING;
    desc.SwapEffect = DXGI_SWAP_EFFECT_DISCARD;
    struct chain chain = open_chain(desc);
    IDXGIResource *buffer;
    DXGI_USAGE usage;
    OK(IDXGISwapChain2_GetBuffer(chain.swap_chain, 0, &IID_IDXGIResource, (void **)&buffer));
    OK(IDXGIResource_GetUsage(buffer, &usage));
    CHECK_EQ(usage, DXGI_USAGE_RENDER_TARGET_OUTPUT | DXGI_USAGE_BACK_BUFFER | DXGI_USAGE_DISCARD_ON_PRESENT);
    RELEASE(buffer);

    ShowWindow(chain.window, SW_MINIMIZE);
    CHECK_EQ(IDXGISwapChain2_Present(chain.swap_chain, 0, 0), DXGI_STATUS_OCCLUDED);
    ShowWindow(chain.window, SW_RESTORE);
    OK(IDXGISwapChain2_Present(chain.swap_chain, 0, DXGI_PRESENT_TEST));
    close_chain(chain);
}

static void a_waitable_chain_allows_one_frame_at_a_time(void)
{
    DXGI_SWAP_CHAIN_DESC1 desc = FLIPPING;
    desc.Flags = DXGI_SWAP_CHAIN_FLAG_FRAME_LATENCY_WAITABLE_OBJECT;
    struct chain chain = open_chain(desc);
    HANDLE waitable = IDXGISwapChain2_GetFrameLatencyWaitableObject(chain.swap_chain);
    for (UINT frame = 0; frame < 20; frame++) {
        CHECK_EQ(WaitForSingleObject(waitable, LONG_WAIT), WAIT_OBJECT_0);
        CHECK_EQ(WaitForSingleObject(waitable, 0), WAIT_TIMEOUT);
        present(chain, 0xff000000 | frame);
    }
    CHECK_SHOWN(chain, 0, 0, 0xff000013);
    CloseHandle(waitable);
    close_chain(chain);
}

void test_swap_chains(void)
{
    each_format_shows_its_colours();
    frames_follow_the_window();
    full_screen_comes_and_goes();
    full_screen_leaves_the_window_to_its_program();
    a_gamma_ramp_lasts_while_the_screen_is_full(DXGI_FORMAT_B8G8R8A8_UNORM);
    a_gamma_ramp_lasts_while_the_screen_is_full(DXGI_FORMAT_R10G10B10A2_UNORM);
    the_last_frame_fills_in_what_is_not_dirty();
    child_windows_are_not_drawn_over();
    a_discarding_chain_describes_itself();
    a_waitable_chain_allows_one_frame_at_a_time();
}
