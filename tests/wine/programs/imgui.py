"""Dear ImGui and ImPlot: text, widgets, plots, textures, and clipped and translucent windows.

With --stay, it says when its last frame is drawn, and keeps its window up until it is ended.
"""

import ctypes
import math
import sys
import time

import dearpygui.dearpygui as dpg
from common import HEIGHT, WIDTH, pattern, require

SIZE = 64


def add_widgets(texture: int) -> None:
    with dpg.window(label="Widgets", pos=(10, 10), width=290, height=330):
        dpg.add_text("Dear ImGui on Direct3D 11", color=(255, 210, 90))
        dpg.add_checkbox(label="Blending", default_value=True)
        dpg.add_slider_float(label="Gain", default_value=0.6, max_value=1)
        dpg.add_progress_bar(default_value=0.75, overlay="75%")
        with dpg.group(horizontal=True):
            dpg.add_image(texture, width=128, height=128)
            with dpg.child_window(width=136, height=128):
                for row in range(20):
                    dpg.add_text(f"Row {row} is clipped at the edge")
        with dpg.table(borders_innerV=True, row_background=True):
            for heading in ("n", "square", "cube"):
                dpg.add_table_column(label=heading)
            for number in (2, 3):
                with dpg.table_row():
                    for power in (1, 2, 3):
                        dpg.add_text(str(number**power))


def add_plot() -> None:
    xs = [step / 20 for step in range(200)]
    with (
        dpg.window(label="Plot", pos=(310, 10), width=470, height=330),
        # The pointer may rest here.
        dpg.plot(width=-1, height=-1, no_mouse_pos=True),
    ):
        dpg.add_plot_legend()
        dpg.add_plot_axis(dpg.mvXAxis)
        with dpg.plot_axis(dpg.mvYAxis):
            dpg.add_bar_series(list(range(10)), [math.cos(step) / 2 for step in range(10)], weight=0.5, label="bars")
            dpg.add_line_series(xs, [math.sin(2 * x) * math.exp(-x / 6) for x in xs], label="wave")
            dpg.add_scatter_series(xs[::8], [math.cos(x) * 0.8 for x in xs[::8]], label="points")


def add_drawing(texture: int) -> None:
    with dpg.window(label="Drawing", pos=(10, 350), width=500, height=210), dpg.drawlist(width=480, height=170):
        for index, color in enumerate(((255, 60, 60, 150), (60, 255, 60, 150), (60, 120, 255, 150))):
            dpg.draw_circle((70 + 45 * index, 65 + 40 * (index % 2)), 60, fill=color)
        dpg.draw_image_quad(texture, (290, 5), (460, 40), (430, 190), (240, 140))
        dpg.draw_bezier_cubic((0, 160), (150, -60), (330, 260), (480, 10), color=(255, 220, 0), thickness=4)
    with dpg.window(label="Colour", pos=(520, 350), width=260, height=210):
        dpg.add_color_picker((40, 160, 220, 255), width=170, no_inputs=True, picker_mode=dpg.mvColorPicker_wheel)


def main() -> None:
    dpg.create_context()
    with dpg.texture_registry():
        texture = dpg.add_dynamic_texture(SIZE, SIZE, [0.0] * (4 * SIZE * SIZE))
    add_widgets(texture)
    add_plot()
    add_drawing(texture)
    dpg.create_viewport(title="Dear ImGui", width=WIDTH, height=HEIGHT, x_pos=40, y_pos=40, vsync=False)
    dpg.set_viewport_clear_color((30, 50, 80, 255))
    dpg.setup_dearpygui()
    dpg.show_viewport()
    ctypes.windll.kernel32.GetModuleHandleW.restype = ctypes.c_void_p
    require(ctypes.windll.kernel32.GetModuleHandleW("d3d11.dll"), "Direct3D 11 is not loaded")
    print("Dear ImGui draws with Direct3D 11")

    # Layout takes a few frames to settle.
    for frame in range(6):
        if frame == 2:
            dpg.set_value(texture, [byte / 255 for byte in pattern(SIZE)])
        dpg.render_dearpygui_frame()
    if "--stay" in sys.argv:
        print("the last frame is drawn", flush=True)
        while dpg.is_dearpygui_running():
            time.sleep(2)
            dpg.render_dearpygui_frame()
    dpg.destroy_context()


main()
