"""The same as sdl.py, with SDL's Direct3D 12 renderer."""

from sdl import main

main(b"direct3d12", saves_picture=True)
