"""Qt Quick: shows qt.qml, and ends once it has been presented a few times."""

import sys
from pathlib import Path

from common import HEIGHT, WIDTH, pattern, require
from PySide6.QtCore import QBuffer, QByteArray, QHashSeed, Qt, QUrl
from PySide6.QtGui import QGuiApplication, QImage
from PySide6.QtQuick import QQuickView, QSGRendererInterface

FRAMES = 5


def pattern_url() -> str:
    pixels, png = pattern(64), QByteArray()
    buffer = QBuffer(png)
    QImage(pixels, 64, 64, QImage.Format.Format_RGBA8888).save(buffer, "PNG")
    return "data:image/png;base64," + bytes(png.toBase64()).decode()


def main() -> None:
    # The order of a hash table decides where glyphs lie in their texture, and so how they round.
    QHashSeed.setDeterministicGlobalSeed()
    application = QGuiApplication(sys.argv)
    view = QQuickView()
    view.setInitialProperties({"pattern": pattern_url(), "width": WIDTH, "height": HEIGHT})
    view.setSource(QUrl.fromLocalFile(Path(__file__).with_suffix(".qml")))
    require(view.status() == QQuickView.Status.Ready, f"the scene does not load: {view.errors()}")
    frames = 0

    def count_frame() -> None:
        nonlocal frames
        frames += 1
        if frames < FRAMES:
            view.update()
        else:
            application.exit()

    view.frameSwapped.connect(count_frame, Qt.ConnectionType.QueuedConnection)
    view.setPosition(40, 40)
    view.show()
    application.exec()
    api = view.rendererInterface().graphicsApi()
    require(api == QSGRendererInterface.GraphicsApi.Direct3D11, f"the graphics API is {api}")
    print("Qt Quick draws with", api.name)


main()
