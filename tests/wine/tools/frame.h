#pragma once

#define COBJMACROS
#include <d3d11.h>
#include <dxgi1_2.h>

// Replaces C:\frame.ppm with the back buffer. If that fails, it says why and removes the file, which would be stale.
void save_frame(IDXGISwapChain *swap_chain);
