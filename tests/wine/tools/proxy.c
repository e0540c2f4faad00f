// A d3d11.dll that passes every call to d3d11_real.dll, and patches the method tables of the factories and swap chains
// that come from there. So it works alike on DXVK and on our libraries. Two variables say what the patches do:
// DESPINA_PROXY_SAVES_FRAMES and DESPINA_PROXY_SETS_ROTATION.

#include "frame.h"

#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>

typedef void (*Method)(void);

static struct {
    Method *slot;
    Method original;
} patches[64];
static size_t patch_count;
static SRWLOCK patches_lock = SRWLOCK_INIT;

static Method *slot_of(void *object, size_t offset) { return (Method *)(*(char **)object + offset); }

static void patch(Method *slot, Method replacement) {
    AcquireSRWLockExclusive(&patches_lock);
    if (*slot != replacement) {
        DWORD protection;
        if (patch_count == ARRAYSIZE(patches) || !VirtualProtect(slot, sizeof *slot, PAGE_READWRITE, &protection)) {
            fputs("cannot patch a method table\n", stderr);
            exit(1);
        }
        patches[patch_count].slot = slot;
        patches[patch_count++].original = *slot;
        *slot = replacement;
        VirtualProtect(slot, sizeof *slot, protection, &protection);
    }
    ReleaseSRWLockExclusive(&patches_lock);
}

static Method original(Method *slot) {
    Method found = NULL;
    AcquireSRWLockShared(&patches_lock);
    for (size_t index = 0; index < patch_count; index++) {
        if (patches[index].slot == slot)
            found = patches[index].original;
    }
    ReleaseSRWLockShared(&patches_lock);
    return found;
}

#define SLOT(object, name) slot_of(object, offsetof(__typeof__(*(object)->lpVtbl), name))
#define PATCH(object, name, replacement) patch(SLOT(object, name), (Method)(replacement))
#define ORIGINAL(object, name) ((__typeof__((object)->lpVtbl->name))original(SLOT(object, name)))

// One way of presenting may call the other.
static _Thread_local int present_depth;

static void begin_present(IDXGISwapChain *swap_chain, UINT flags) {
    if (present_depth++ == 0 && !(flags & DXGI_PRESENT_TEST) && getenv("DESPINA_PROXY_SAVES_FRAMES"))
        save_frame(swap_chain);
}

static HRESULT WINAPI present(IDXGISwapChain *self, UINT interval, UINT flags) {
    begin_present(self, flags);
    HRESULT result = ORIGINAL(self, Present)(self, interval, flags);
    present_depth--;
    return result;
}

static HRESULT WINAPI present1(IDXGISwapChain1 *self, UINT interval, UINT flags,
                               const DXGI_PRESENT_PARAMETERS *parameters) {
    begin_present((IDXGISwapChain *)self, flags);
    HRESULT result = ORIGINAL(self, Present1)(self, interval, flags, parameters);
    present_depth--;
    return result;
}

// DXVK 2.6 refuses even a rotation of none, and SDL's renderer then gives up.
static HRESULT WINAPI set_rotation(IDXGISwapChain1 *self, DXGI_MODE_ROTATION rotation) {
    return rotation == DXGI_MODE_ROTATION_IDENTITY ? S_OK : ORIGINAL(self, SetRotation)(self, rotation);
}

// Takes what a call that makes a swap chain gave back, and returns its result.
static HRESULT watch_swap_chain(HRESULT result, IDXGISwapChain **made) {
    if (FAILED(result) || !made || !*made)
        return result;
    PATCH(*made, Present, present);
    IDXGISwapChain1 *newer;
    if (SUCCEEDED(IDXGISwapChain_QueryInterface(*made, &IID_IDXGISwapChain1, (void **)&newer))) {
        PATCH(newer, Present, present);
        PATCH(newer, Present1, present1);
        if (getenv("DESPINA_PROXY_SETS_ROTATION"))
            PATCH(newer, SetRotation, set_rotation);
        IDXGISwapChain1_Release(newer);
    }
    return result;
}

static HRESULT WINAPI create_swap_chain(IDXGIFactory2 *self, IUnknown *device, DXGI_SWAP_CHAIN_DESC *desc,
                                        IDXGISwapChain **made) {
    return watch_swap_chain(ORIGINAL(self, CreateSwapChain)(self, device, desc, made), made);
}

static HRESULT WINAPI create_for_window(IDXGIFactory2 *self, IUnknown *device, HWND window,
                                        const DXGI_SWAP_CHAIN_DESC1 *desc,
                                        const DXGI_SWAP_CHAIN_FULLSCREEN_DESC *fullscreen, IDXGIOutput *output,
                                        IDXGISwapChain1 **made) {
    HRESULT result = ORIGINAL(self, CreateSwapChainForHwnd)(self, device, window, desc, fullscreen, output, made);
    return watch_swap_chain(result, (IDXGISwapChain **)made);
}

static HRESULT WINAPI create_for_composition(IDXGIFactory2 *self, IUnknown *device, const DXGI_SWAP_CHAIN_DESC1 *desc,
                                             IDXGIOutput *output, IDXGISwapChain1 **made) {
    HRESULT result = ORIGINAL(self, CreateSwapChainForComposition)(self, device, desc, output, made);
    return watch_swap_chain(result, (IDXGISwapChain **)made);
}

// All factories share a method table, so this also covers those that the program made earlier.
static void watch_factory_of(ID3D11Device *device) {
    IDXGIDevice *dxgi_device;
    IDXGIAdapter *adapter;
    IDXGIFactory2 *factory;
    if (FAILED(ID3D11Device_QueryInterface(device, &IID_IDXGIDevice, (void **)&dxgi_device)))
        return;
    if (SUCCEEDED(IDXGIDevice_GetAdapter(dxgi_device, &adapter))) {
        if (SUCCEEDED(IDXGIAdapter_GetParent(adapter, &IID_IDXGIFactory2, (void **)&factory))) {
            PATCH(factory, CreateSwapChain, create_swap_chain);
            PATCH(factory, CreateSwapChainForHwnd, create_for_window);
            PATCH(factory, CreateSwapChainForComposition, create_for_composition);
            IDXGIFactory2_Release(factory);
        }
        IDXGIAdapter_Release(adapter);
    }
    IDXGIDevice_Release(dxgi_device);
}

static Method real_function(const char *name) {
    // The patches point into this library, so it must stay loaded.
    HMODULE self;
    GetModuleHandleExA(GET_MODULE_HANDLE_EX_FLAG_PIN | GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS, (char *)patches, &self);
    Method function = (Method)GetProcAddress(LoadLibraryA("C:\\windows\\system32\\d3d11_real.dll"), name);
    if (!function) {
        fprintf(stderr, "cannot load %s: error %lu\n", name, GetLastError());
        exit(1);
    }
    return function;
}

HRESULT WINAPI create_device(IDXGIAdapter *adapter, D3D_DRIVER_TYPE type, HMODULE software, UINT flags,
                             const D3D_FEATURE_LEVEL *levels, UINT level_count, UINT version, ID3D11Device **device,
                             D3D_FEATURE_LEVEL *level, ID3D11DeviceContext **context) {
    PFN_D3D11_CREATE_DEVICE real = (PFN_D3D11_CREATE_DEVICE)real_function("D3D11CreateDevice");
    HRESULT result = real(adapter, type, software, flags, levels, level_count, version, device, level, context);
    if (SUCCEEDED(result) && device && *device)
        watch_factory_of(*device);
    return result;
}

HRESULT WINAPI create_device_and_swap_chain(IDXGIAdapter *adapter, D3D_DRIVER_TYPE type, HMODULE software, UINT flags,
                                            const D3D_FEATURE_LEVEL *levels, UINT level_count, UINT version,
                                            const DXGI_SWAP_CHAIN_DESC *desc, IDXGISwapChain **swap_chain,
                                            ID3D11Device **device, D3D_FEATURE_LEVEL *level,
                                            ID3D11DeviceContext **context) {
    PFN_D3D11_CREATE_DEVICE_AND_SWAP_CHAIN real =
        (PFN_D3D11_CREATE_DEVICE_AND_SWAP_CHAIN)real_function("D3D11CreateDeviceAndSwapChain");
    HRESULT result =
        real(adapter, type, software, flags, levels, level_count, version, desc, swap_chain, device, level, context);
    if (SUCCEEDED(result) && device && *device)
        watch_factory_of(*device);
    return watch_swap_chain(result, swap_chain);
}
