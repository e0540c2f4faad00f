"""The same as sdl.py, with SDL's Direct3D 12 renderer."""

import ctypes

from sdl import main

# Wine's own DXGI unloads this while its Direct3D 12 still needs it.
ctypes.CDLL("winevulkan.dll", winmode=0)
main(b"direct3d12", saves_picture=True)
