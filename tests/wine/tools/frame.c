// Reads a swap chain's back buffer, and saves it as a screen would show it: 8-bit sRGB, with no alpha.

#include "frame.h"

#include <math.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

static const char FRAME[] = "C:\\frame.ppm";

static uint8_t from_ten_bits(uint32_t bits) { return ((bits & 1023) * 255 + 511) / 1023; }

// Half floats are linear.
static uint8_t from_half(uint16_t half) {
    int exponent = half >> 10 & 31, fraction = half & 1023;
    if (half >> 15)
        return 0;
    if (exponent >= 15)
        return 255;
    double linear = exponent ? ldexp(1024 + fraction, exponent - 25) : ldexp(fraction, -24);
    return lround(255 * (linear <= 0.0031308 ? 12.92 * linear : 1.055 * pow(linear, 1 / 2.4) - 0.055));
}

static BOOL convert_row(DXGI_FORMAT format, const void *row, UINT width, uint8_t *rgb) {
    const uint8_t *bytes = row;
    const uint16_t *halves = row;
    const uint32_t *words = row;
    for (UINT x = 0; x < width; x++) {
        for (UINT channel = 0; channel < 3; channel++) {
            switch (format) {
            case DXGI_FORMAT_R8G8B8A8_UNORM:
            case DXGI_FORMAT_R8G8B8A8_UNORM_SRGB:
                *rgb++ = bytes[4 * x + channel];
                break;
            case DXGI_FORMAT_B8G8R8A8_UNORM:
            case DXGI_FORMAT_B8G8R8A8_UNORM_SRGB:
            case DXGI_FORMAT_B8G8R8X8_UNORM:
            case DXGI_FORMAT_B8G8R8X8_UNORM_SRGB:
                *rgb++ = bytes[4 * x + 2 - channel];
                break;
            case DXGI_FORMAT_R10G10B10A2_UNORM:
                *rgb++ = from_ten_bits(words[x] >> 10 * channel);
                break;
            case DXGI_FORMAT_R16G16B16A16_FLOAT:
                *rgb++ = from_half(halves[4 * x + channel]);
                break;
            default:
                return FALSE;
            }
        }
    }
    return TRUE;
}

// The program may be killed at any time, so the file is complete before it gets its name.
static HRESULT write_file(const D3D11_TEXTURE2D_DESC *desc, const uint8_t *rgb) {
    char partial[MAX_PATH];
    snprintf(partial, sizeof partial, "%s.%lu", FRAME, GetCurrentThreadId());
    FILE *file = fopen(partial, "wb");
    if (!file)
        return STG_E_WRITEFAULT;
    fprintf(file, "P6\n%u %u\n255\n", desc->Width, desc->Height);
    BOOL is_whole = fwrite(rgb, 3 * desc->Width, desc->Height, file) == desc->Height;
    is_whole &= fclose(file) == 0;
    return is_whole && MoveFileExA(partial, FRAME, MOVEFILE_REPLACE_EXISTING) ? S_OK : STG_E_WRITEFAULT;
}

static HRESULT save_pixels(const D3D11_TEXTURE2D_DESC *desc, const D3D11_MAPPED_SUBRESOURCE *mapped) {
    size_t pitch = 3 * desc->Width;
    uint8_t *rgb = malloc(pitch * desc->Height);
    HRESULT result = rgb ? S_OK : E_OUTOFMEMORY;
    for (size_t y = 0; y < desc->Height && SUCCEEDED(result); y++) {
        if (!convert_row(desc->Format, (uint8_t *)mapped->pData + y * mapped->RowPitch, desc->Width, rgb + y * pitch))
            result = DXGI_ERROR_UNSUPPORTED;
    }
    if (SUCCEEDED(result))
        result = write_file(desc, rgb);
    free(rgb);
    return result;
}

// Keeps no object, as that would change the reference counts that the program sees.
static HRESULT save_texture(ID3D11Device *device, ID3D11DeviceContext *context, ID3D11Texture2D *texture) {
    D3D11_TEXTURE2D_DESC desc;
    ID3D11Texture2D_GetDesc(texture, &desc);
    BOOL is_multisampled = desc.SampleDesc.Count > 1;
    D3D11_TEXTURE2D_DESC copy_desc = {
        .Width = desc.Width,
        .Height = desc.Height,
        .MipLevels = 1,
        .ArraySize = 1,
        .Format = desc.Format,
        .SampleDesc.Count = 1,
        .Usage = is_multisampled ? D3D11_USAGE_DEFAULT : D3D11_USAGE_STAGING,
        .BindFlags = is_multisampled ? D3D11_BIND_RENDER_TARGET : 0,
        .CPUAccessFlags = is_multisampled ? 0 : D3D11_CPU_ACCESS_READ,
    };
    ID3D11Texture2D *copy;
    HRESULT result = ID3D11Device_CreateTexture2D(device, &copy_desc, NULL, &copy);
    if (FAILED(result))
        return result;

    ID3D11Resource *from = (ID3D11Resource *)texture, *to = (ID3D11Resource *)copy;
    if (is_multisampled) {
        ID3D11DeviceContext_ResolveSubresource(context, to, 0, from, 0, desc.Format);
        result = save_texture(device, context, copy);
    } else {
        D3D11_MAPPED_SUBRESOURCE mapped;
        ID3D11DeviceContext_CopySubresourceRegion(context, to, 0, 0, 0, 0, from, 0, NULL);
        result = ID3D11DeviceContext_Map(context, to, 0, D3D11_MAP_READ, 0, &mapped);
        if (SUCCEEDED(result)) {
            result = save_pixels(&desc, &mapped);
            ID3D11DeviceContext_Unmap(context, to, 0);
        }
    }
    ID3D11Texture2D_Release(copy);
    return result;
}

void save_frame(IDXGISwapChain *swap_chain) {
    ID3D11Texture2D *buffer;
    HRESULT result = IDXGISwapChain_GetBuffer(swap_chain, 0, &IID_ID3D11Texture2D, (void **)&buffer);
    if (SUCCEEDED(result)) {
        ID3D11Device *device;
        ID3D11DeviceContext *context;
        ID3D11Texture2D_GetDevice(buffer, &device);
        ID3D11Device_GetImmediateContext(device, &context);
        result = save_texture(device, context, buffer);
        ID3D11DeviceContext_Release(context);
        ID3D11Device_Release(device);
        ID3D11Texture2D_Release(buffer);
    }
    if (FAILED(result)) {
        DeleteFileA(FRAME);
        fprintf(stderr, "cannot save a frame: error %#lx\n", result);
        fflush(stderr);
    }
}
